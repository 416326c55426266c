package recorder

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"trailctl/ingest"
)

// maxWait is how long an answer is waited for once a call is cancelled, or its exchange is over.
const maxWait = 24 * time.Hour

// An exchange follows one HTTP request and its response.
type exchange struct {
	*proxy
	request *http.Request
	channel *channel
	kind    scopeKind

	cancelled []gjson.Result // ids; they count once the upstream has accepted the request
	status    int            // 0 until there is a response
	failed    bool           // the upstream gave none
	events    eventStream
	listens   bool // it is the stream of the HTTP+SSE transport
}

// readRequest returns the request to forward, or the status to refuse it with. It reads
// the body first, because an upstream may refuse a call without reading any of it.
func (x *exchange) readRequest() (*http.Request, int, error) {
	r := x.request
	if r.ContentLength == 0 {
		return r, 0, nil
	}
	start, err := io.ReadAll(io.LimitReader(r.Body, maxMessage+1))
	if err != nil {
		return nil, http.StatusBadRequest, err
	}
	plain := start
	if encoding := encodingOf(r.Header); encoding != "" {
		// A body that cannot be read is refused, or any caller could stay out of the log.
		if plain, err = decompressWhole(encoding, start); err != nil {
			return nil, http.StatusUnsupportedMediaType, err
		}
	}
	messages := &splitter{framed: true, emit: func(m message) {
		x.calls.request(x.channel, m)
		if id := m.cancels(); id.Exists() {
			x.cancelled = append(x.cancelled, id)
		}
	}}
	messages.feed(plain)
	out := r.WithContext(r.Context())
	if len(start) > maxMessage { // the transport reads the rest, from a goroutine of its own
		ch := x.channel
		messages.emit = func(m message) { x.calls.request(ch, m) }
		out.Body = io.NopCloser(io.MultiReader(bytes.NewReader(start), io.TeeReader(r.Body, messages)))
		return out, 0, nil
	}
	// With GetBody, a request that was never written to a stale connection is sent on a fresh one.
	out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(start)), nil }
	out.Body = io.NopCloser(bytes.NewReader(start))
	return out, 0, nil
}

func decompressWhole(encoding string, body []byte) ([]byte, error) {
	reader, err := decompress(encoding, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	plain, err := io.ReadAll(io.LimitReader(reader, maxMessage+1))
	if max(len(body), len(plain)) > maxMessage {
		return nil, errors.New("it is too large to be sent compressed")
	}
	return plain, err
}

func (x *exchange) accepted() bool { return x.status/100 == 2 }

// watchResponse sees each message before the client does.
func (x *exchange) watchResponse(response *http.Response) error {
	x.status = response.StatusCode
	if x.accepted() {
		for _, id := range x.cancelled {
			x.calls.cancel(x.channel, id)
		}
		if x.request.Method == http.MethodDelete && x.kind == inSession {
			x.calls.endScope(x.channel.scope, unknown("session ended"))
		}
	} else if to, err := url.Parse(response.Header.Get("Location")); err == nil && x.request.Method == http.MethodPost {
		x.warnIfElsewhere(to)
	}
	x.events = eventStream{messages: splitter{framed: true, emit: x.fromServer}, endpoint: x.openEndpoint}
	var watcher io.Writer = &x.events.messages
	if strings.HasPrefix(strings.ToLower(response.Header.Get("Content-Type")), "text/event-stream") {
		watcher = &x.events
	}
	response.Body = tap(response.Body, encodingOf(response.Header), watcher)
	return nil
}

func (x *exchange) fromServer(m message) {
	switch id, e := m.answer(); {
	case x.accepted() && x.request.Method == http.MethodGet:
		x.calls.end(x.channel, id, e)
	case x.accepted():
		x.calls.endOwn(x.channel, id, e)
	case e.outcome == ingest.Failed: // a refusal is of the whole request, and often has no id
		// An HTTP+SSE endpoint's address is a credential, and an error could quote it in any encoding.
		if m.text != nil && (x.kind == viaEndpoint || quotesSecret(m.text, x.request)) {
			m.omit()
		}
		e = x.refusal()
		e.response = m
		x.calls.endChannel(x.channel, e)
	}
}

// refusal is the ending that a status other than success gives.
func (x *exchange) refusal() ending {
	e := ending{outcome: ingest.Failed}
	switch {
	case x.status == http.StatusUnauthorized || x.status == http.StatusForbidden:
		e.outcome = ingest.Denied
	case x.status < http.StatusBadRequest:
		e = unknown("redirected")
	}
	e.status = x.status
	return e
}

// openEndpoint makes this the stream that answers what is posted to an address.
func (x *exchange) openEndpoint(uri string) {
	to, err := x.request.URL.Parse(strings.TrimSpace(uri))
	if err != nil || x.listens || x.request.Method != http.MethodGet || !x.accepted() {
		return
	}
	x.warnIfElsewhere(to)
	x.channel, x.listens = newChannel(endpointScope(to), ""), true
	x.countStream(x.channel.scope, +1)
}

func (x *exchange) warnIfElsewhere(to *url.URL) {
	if to.Host != "" && to.Host != x.request.Host {
		x.warnSometimes(&x.redirects, "the upstream sends clients to "+to.Host+", and calls made there are not recorded; "+
			"have it name a path, or the recorder's address")
	}
}

// fail answers for an upstream that did not.
func (x *exchange) fail(w http.ResponseWriter, _ *http.Request, err error) {
	x.failed = x.request.Context().Err() == nil
	if x.failed {
		x.warnSometimes(&x.failures, "no answer from the upstream: "+err.Error())
	}
	http.Error(w, "trailctl record: no answer from the upstream", http.StatusBadGateway)
}

// finish deals with the calls that are still open when the exchange is over.
func (x *exchange) finish() {
	switch {
	case x.stopping.Load(): // the log ends them as it closes
	case x.listens:
		if x.countStream(x.channel.scope, -1) == 0 {
			x.calls.endScope(x.channel.scope, unknown("connection closed"))
		}
	case x.failed:
		x.calls.endChannel(x.channel, unknown("no answer from the upstream"))
	case x.status != 0 && !x.accepted():
		x.calls.endChannel(x.channel, x.refusal())
	case x.kind == viaEndpoint || x.kind == inSession && (x.events.hasIDs || x.status == http.StatusAccepted):
		x.calls.expire(x.channel, maxWait, unknown("no response"))
	default:
		x.calls.endChannel(x.channel, unknown("connection closed"))
	}
}
