// Package splunk runs a search on Splunk's export endpoint and streams its rows.
//
// Make a [Search] with [NewSearch]. [Search.Export] gives a [Stream] for a range
// of event time or index time, which package ingest reads like a file.
// [Search.Next] gives the range that goes on from an earlier pull.
//
// The token goes only to the given URL, and no error holds it.
package splunk

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// Options say where Splunk is and what to ask it.
type Options struct {
	URL   string // of the management port
	SPL   string
	Token string
	Trust Trust

	// Timeout is how long Splunk may be silent. A search that keeps sending has no limit.
	Timeout time.Duration
}

// A client sends requests to one Splunk.
type client struct {
	base    *url.URL
	token   string
	timeout time.Duration
	http    *http.Client
}

func newClient(o Options) (*client, error) {
	base, err := parseURL(o.URL)
	switch {
	case err != nil:
		return nil, fmt.Errorf("--splunk: %w", err)
	case base.Scheme == "http" && o.Trust != Trust{}:
		return nil, errors.New("--splunk: plain HTTP has no certificate to check; use https://")
	case o.Trust.Roots != nil && o.Trust.Pinned != Fingerprint{}:
		return nil, errors.New("give --ca-cert or --splunk-fingerprint, not both")
	case o.Token == "":
		return nil, errors.New("--splunk needs an authentication token in SPLUNK_TOKEN")
	case strings.ContainsFunc(o.Token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return nil, errors.New("SPLUNK_TOKEN has a space or an unusual character; set it to the token alone, without Bearer")
	case o.Timeout <= 0:
		return nil, errors.New("--splunk-timeout must be positive")
	}
	return &client{base: base, token: o.Token, timeout: o.Timeout, http: &http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: o.Trust.config(), IdleConnTimeout: time.Second},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// parseURL never quotes its input, which may hold a password.
func parseURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	switch {
	case strings.ContainsAny(text, "@?#"):
		return nil, errors.New("the URL is stored and printed, so it can have no credentials or query; put the token in SPLUNK_TOKEN")
	case err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http":
		return nil, errors.New("write the URL of the management port like https://splunk.example.com:8089")
	case u.Scheme == "http" && u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback():
		return nil, fmt.Errorf("the token goes over plain HTTP only to loopback, not to %s; use https://", u.Host)
	}
	return &url.URL{Scheme: u.Scheme, Host: strings.ToLower(u.Host), Path: strings.TrimRight(u.Path, "/")}, nil
}

// A reply is a response whose body fails when Splunk is silent for too long.
type reply struct {
	*http.Response
	ctx      context.Context
	cancel   context.CancelCauseFunc
	watchdog *time.Timer
	timeout  time.Duration
}

// Read counts only the time spent waiting, so a slow reader is no stall.
func (r *reply) Read(p []byte) (int, error) {
	r.watchdog.Reset(r.timeout)
	defer r.watchdog.Stop()
	n, err := r.Body.Read(p)
	if err != nil && !errors.Is(err, io.EOF) && r.ctx.Err() != nil {
		err = context.Cause(r.ctx)
	}
	return n, err
}

func (r *reply) close() {
	_ = r.Body.Close()
	r.cancel(nil)
}

// provesItsEnd reports whether a cut would show. It does not in a body that ends only with its connection.
func (r *reply) provesItsEnd() bool {
	return r.ContentLength >= 0 || len(r.TransferEncoding) > 0 || r.Uncompressed
}

var errStalled = errors.New("the search stalled")

// send makes a GET request, or a POST of the form if there is one.
func (c *client) send(ctx context.Context, path string, form url.Values) (*reply, error) {
	method, target := http.MethodPost, c.base.JoinPath(path).String()
	if form == nil {
		method, target = http.MethodGet, target+"?output_mode=json"
	}
	r := &reply{timeout: c.timeout}
	r.ctx, r.cancel = context.WithCancelCause(ctx)
	r.watchdog = time.AfterFunc(c.timeout, func() {
		r.cancel(fmt.Errorf("%w: Splunk sent nothing for %v; if it needs longer, raise --splunk-timeout", errStalled, c.timeout))
	})
	defer r.watchdog.Stop()
	request, err := http.NewRequestWithContext(r.ctx, method, target, strings.NewReader(form.Encode()))
	if err == nil {
		request.Header.Set("Authorization", "Bearer "+c.token)
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		r.Response, err = c.http.Do(request) //nolint:bodyclose // reply.close does
	}
	if err == nil {
		return r, nil
	}
	defer r.cancel(nil)
	if r.ctx.Err() != nil {
		return nil, context.Cause(r.ctx)
	}
	if untrusted := certificateError(err); untrusted != nil {
		return nil, untrusted
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	return nil, fmt.Errorf("cannot reach Splunk: %s; check the URL and its port, which is usually 8089", c.quote(err.Error()))
}

// A message is what Splunk says of a request or a search.
type message struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

// refusal explains a failed request by its status, since a proxy may answer with a web page.
func (c *client) refusal(r *reply) error {
	said := fmt.Sprintf("HTTP %d", r.StatusCode)
	var body struct {
		Messages []message `json:"messages"`
	}
	if json.UnmarshalRead(io.LimitReader(r, 64<<10), &body, lenient) == nil && len(body.Messages) > 0 {
		said += ": " + c.quote(body.Messages[0].Text)
	}
	switch status := r.StatusCode; {
	case status == http.StatusUnauthorized:
		return fmt.Errorf("the token was refused (%s); check SPLUNK_TOKEN, which may have expired", said)
	case status == http.StatusForbidden:
		return fmt.Errorf("the token may not run this search (%s); its role needs the search capability", said)
	case status == http.StatusBadRequest:
		return fmt.Errorf("the search was refused (%s); correct --search", said)
	case status == http.StatusNotFound:
		return fmt.Errorf("there is no export endpoint (%s); name the management port, usually 8089, of Splunk 9.0.2 or later", said)
	case status/100 == 3:
		return fmt.Errorf("it redirects (%s), and the token is never sent on; name the management port itself, usually 8089", said)
	}
	return fmt.Errorf("the search could not run (%s); try again later", said)
}

// quote shortens the server's text, and hides the token if it is echoed there.
func (c *client) quote(text string) string { return fmt.Sprintf("%.300s", c.hideToken(text)) }

func (c *client) hideToken(text string) string { return strings.ReplaceAll(text, c.token, "[token]") }

// now reads Splunk's clock. A role that may not see the page still gets its Date.
func (c *client) now(ctx context.Context) (time.Time, error) {
	r, err := c.send(ctx, "services/server/info", nil)
	if err != nil {
		return time.Time{}, err
	}
	defer r.close()
	if r.StatusCode != http.StatusOK && r.StatusCode != http.StatusForbidden && r.StatusCode != http.StatusNotFound {
		return time.Time{}, c.refusal(r)
	}
	now, err := http.ParseTime(r.Header.Get("Date"))
	if err != nil {
		return now, errors.New("its reply has no Date header, so Splunk's clock is unknown; let any proxy pass that header on")
	}
	return now, nil
}
