package registry

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// A pacer lets at most a given number of requests start in any second.
type pacer struct {
	limiter *rate.Limiter
	turn    chan struct{} // held by the one request that is waiting for a token

	mu          sync.Mutex
	pausedUntil time.Time
	failure     error
	failUntil   time.Time
}

func newPacer(perSecond float64) *pacer {
	// One hundredth of the rate is a burst that makes up for late timers. Another
	// goes unused, since requests bunch a little on their way to the registry.
	spare := int(perSecond / 100)
	limiter := rate.NewLimiter(rate.Limit(0.99*perSecond-float64(spare)), 1+spare)
	limiter.AllowN(time.Now(), 1+spare) // start empty: another pacer may have sent just now
	return &pacer{limiter: limiter, turn: make(chan struct{}, 1)}
}

// wait returns nil when a request may start.
func (p *pacer) wait(ctx context.Context) error {
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for ctx.Err() == nil {
		delay, err := p.take()
		if delay == 0 {
			return err
		}
		_ = Sleep(ctx, delay) // the loop asks ctx
	}
	return ctx.Err()
}

// take takes a token or says how long to wait for one. Tokens are never reserved,
// because after a stall all reservations would fall due together.
func (p *pacer) take() (time.Duration, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch now := time.Now(); {
	case now.Before(p.failUntil):
		return 0, p.failure
	case now.Before(p.pausedUntil):
		return p.pausedUntil.Sub(now), nil
	case p.limiter.AllowN(now, 1):
		return 0, nil
	default:
		seconds := (1 - p.limiter.TokensAt(now)) / float64(p.limiter.Limit())
		return 1 + time.Duration(seconds*float64(time.Second)), nil
	}
}

// pause holds back every request for at least d.
func (p *pacer) pause(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if until := time.Now().Add(d); until.After(p.pausedUntil) {
		p.pausedUntil = until
	}
}

// fail refuses every request with err for d.
func (p *pacer) fail(err error, d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.failure, p.failUntil = err, time.Now().Add(d)
}
