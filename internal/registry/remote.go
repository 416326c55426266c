package registry

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v7"

	"trailctl/internal/lemma"
	"trailctl/seal"
)

const briefPatience = 2 * time.Second

// A remote is a registry behind a URL.
type remote struct {
	client  *lemma.Client
	options Options
	pacer   *pacer
	answers atomic.Int64 // usable replies so far, which tell one failing document from an outage
}

func openRemote(address string, o Options) (Registry, error) {
	client, err := lemma.NewClient(address, o.APIKey)
	if err != nil {
		return nil, err
	}
	o.Rate = cmp.Or(o.Rate, DefaultRate)
	if err := CheckRate(o.Rate); err != nil {
		return nil, err
	}
	o.Timeout = cmp.Or(o.Timeout, 10*time.Second)
	o.Patience = cmp.Or(o.Patience, briefPatience)
	o.MaxPause = cmp.Or(o.MaxPause, 30*time.Second)
	o.OutageMemory = cmp.Or(o.OutageMemory, time.Minute)
	return &remote{client: client, options: o, pacer: newPacer(o.Rate)}, nil
}

// CheckRate refuses a rate that cannot be kept.
func CheckRate(rate float64) error {
	if rate >= 0.001 && rate <= 1e9 {
		return nil
	}
	return fmt.Errorf("the rate %v is out of range; give --rate a number of requests a second, such as %d", rate, DefaultRate)
}

func (r *remote) Writable() error { return r.client.Writable() }

// Concurrency keeps the rate up while replies take as long as a second.
func (r *remote) Concurrency() int { return min(int(r.options.Rate)+2, lemma.MaxConnections) }

func (r *remote) Register(ctx context.Context, d lemma.Document) error {
	if err := r.Writable(); err != nil {
		return err
	}
	return r.retry(ctx, func(ctx context.Context) error { return r.client.Register(ctx, d) })
}

func (r *remote) Lookup(ctx context.Context, docHash seal.DocHash) (entry lemma.Entry, err error) {
	err = r.retry(ctx, func(ctx context.Context) (err error) {
		entry, err = r.client.Lookup(ctx, docHash)
		return err
	})
	if Denied(err) { // a lookup carries no key, so every other would be denied too
		return entry, r.giveUp(err)
	}
	return entry, err
}

// Denied reports whether err is a 401, 402 or 403.
func Denied(err error) bool {
	status, ok := errors.AsType[*lemma.StatusError](err)
	return ok && status.Code >= http.StatusUnauthorized && status.Code <= http.StatusForbidden
}

// Rejected reports whether err refuses one document and says nothing of others.
func Rejected(err error) bool {
	status, ok := errors.AsType[*lemma.StatusError](err)
	return ok && (status.Code == http.StatusBadRequest ||
		status.Code == http.StatusRequestEntityTooLarge || status.Code == http.StatusUnprocessableEntity)
}

// Conflict reports whether err is a 409: the docHash is taken, perhaps by the same document.
func Conflict(err error) bool {
	status, ok := errors.AsType[*lemma.StatusError](err)
	return ok && status.Code == http.StatusConflict
}

// retry repeats a request until it has an answer or patience runs out. If no other request
// was answered while this one was failing, it then gives up on the whole registry.
func (r *remote) retry(ctx context.Context, request func(context.Context) error) error {
	delays := backoff.ExponentialBackOff{
		InitialInterval: briefPatience / 20, MaxInterval: r.options.Patience / 4, Multiplier: 2, RandomizationFactor: 0.5,
	}
	var failing, paused time.Duration // the time spent on failed attempts, and on pauses that the registry asked for
	var answersAtFailure int64        // r.answers at the first failure, or at the last pause
	var last error
	for failures := 0; ; {
		if err := r.pacer.wait(ctx); err != nil {
			return withLastFailure(err, last)
		}
		start := time.Now()
		err := r.attempt(ctx, request)
		switch {
		case err == nil || errors.Is(err, lemma.ErrNotFound) || Denied(err) || Rejected(err) || Conflict(err):
			r.answers.Add(1)
			return err
		case ctx.Err() != nil:
			return withLastFailure(ctx.Err(), last)
		case last == nil:
			answersAtFailure = r.answers.Load()
		}
		last = err
		othersAnswered := r.answers.Load() > answersAtFailure
		delay := delays.NextBackOff()

		if pause := pauseAsked(err, delay, othersAnswered); pause > 0 {
			paused += pause
			if deadline, ok := ctx.Deadline(); paused > r.options.MaxPause || ok && pause > time.Until(deadline) {
				return r.giveUp(fmt.Errorf("%w; it asks for a pause of %s, which is more than the time allowed", err, pause.Round(time.Second)))
			}
			answersAtFailure = r.answers.Load()
			r.pacer.pause(pause)
			continue
		}
		failures++
		failing += time.Since(start) + delay
		if failures > 1 && failing > r.patience(err) {
			if othersAnswered {
				return err
			}
			return r.giveUp(err)
		}
		if err := Sleep(ctx, delay); err != nil {
			return withLastFailure(err, last)
		}
	}
}

// pauseAsked returns how long err tells all requests to wait. A bare 429 does so
// only while some get through; otherwise it is an outage like any other.
func pauseAsked(err error, delay time.Duration, othersAnswered bool) time.Duration {
	status, ok := errors.AsType[*lemma.StatusError](err)
	switch {
	case ok && status.RetryAfter > 0:
		return max(status.RetryAfter, delay)
	case ok && status.Code == http.StatusTooManyRequests && othersAnswered:
		return min(delay, time.Second)
	}
	return 0
}

// patience is short for faults that waiting seldom mends.
func (r *remote) patience(err error) time.Duration {
	network, isNetwork := errors.AsType[*net.OpError](err)
	status, isStatus := errors.AsType[*lemma.StatusError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case untrusted || isStatus && status.Code/100 == 3:
		return 0
	case isNetwork && (network.Op == "dial" || network.Op == "proxyconnect"):
		return min(r.options.Patience, briefPatience)
	}
	return r.options.Patience
}

// attempt makes one request, within the time-out.
func (r *remote) attempt(ctx context.Context, request func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, r.options.Timeout)
	defer cancel()
	// When a kept connection breaks, net/http repeats a GET by itself. That counts against the rate too.
	var connections atomic.Int32
	err := request(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GetConn: func(string) {
		if connections.Add(1) > 1 && r.pacer.wait(ctx) != nil {
			cancel()
		}
	}}))
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no reply within %s", r.options.Timeout)
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fmt.Errorf("%w; for a private CA, set SSL_CERT_FILE or add it to the system's store", err)
	}
	return err
}

func (r *remote) giveUp(cause error) error {
	err := fmt.Errorf("%w: %w", ErrUnreachable, cause)
	r.pacer.fail(err, r.options.OutageMemory)
	return err
}

// An interruptedError is the end of a context that came while a request was failing.
type interruptedError struct{ stop, last error }

func (e interruptedError) Error() string { return e.stop.Error() + LastFailure(e) }
func (e interruptedError) Unwrap() error { return e.stop }

func withLastFailure(stop, last error) error {
	if last == nil || errors.Is(stop, ErrUnreachable) {
		return stop
	}
	return interruptedError{stop, last}
}

// LastFailure returns a clause on how a request was failing when its context ended, or "".
func LastFailure(err error) string {
	if interrupted, ok := errors.AsType[interruptedError](err); ok {
		return ", while the registry was failing: " + interrupted.last.Error()
	}
	return ""
}
