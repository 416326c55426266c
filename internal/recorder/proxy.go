package recorder

import (
	"cmp"
	"io"
	stdlog "log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// A proxy forwards each request to one upstream, and shows the traffic to a session.
type proxy struct {
	Options
	upstream  *url.URL
	actorFrom ActorSource
	guard     guard
	calls     *session
	transport *http.Transport
	forwarder httputil.ReverseProxy // each exchange adds its own hooks to a copy

	exchanges           atomic.Int64
	stopping            atomic.Bool
	failures, redirects rate.Sometimes

	mu        sync.Mutex
	endpoints map[string]int // how many open streams of the HTTP+SSE transport name each address
}

func newProxy(upstream *url.URL, route Route, o Options, calls *session) *proxy {
	p := &proxy{
		Options: o, upstream: upstream, actorFrom: route.ActorFrom, guard: route.AllowHosts, calls: calls,
		transport: http.DefaultTransport.(*http.Transport).Clone(), endpoints: map[string]int{},
		failures: rate.Sometimes{Interval: time.Minute}, redirects: rate.Sometimes{Interval: time.Minute},
	}
	p.transport.Proxy = nil // nothing goes anywhere but to the upstream
	p.transport.DisableCompression = true
	p.transport.MaxIdleConnsPerHost = p.transport.MaxIdleConns
	p.forwarder = httputil.ReverseProxy{
		Rewrite: p.rewrite, Transport: p.transport, BufferPool: new(buffers),
		ErrorLog: stdlog.New(io.Discard, "", 0), // it would report each stream that is cut
	}
	return p
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := p.guard.check(r); err != nil {
		http.Error(w, "trailctl record: "+err.Error()+"; see --allow-host", http.StatusForbidden)
		return
	}
	x := &exchange{proxy: p, request: r}
	scope, kind := p.scopeOf(r)
	x.channel, x.kind = newChannel(scope, cmp.Or(p.actorFrom.of(r.Header), p.Actor)), kind
	defer x.finish() // the forwarder panics when a stream is cut
	out, status, err := x.readRequest()
	if err != nil {
		x.status = status
		http.Error(w, "trailctl record: cannot read the request: "+err.Error(), status)
		return
	}
	w.Header()["Content-Type"] = nil // or one would be guessed where the upstream gave none
	forwarder := p.forwarder
	forwarder.ModifyResponse, forwarder.ErrorHandler = x.watchResponse, x.fail
	forwarder.ServeHTTP(w, out)
}

// rewrite keeps the client's path, because a server can have several endpoints.
// Only a request for the root goes to the path of the upstream's URL.
func (p *proxy) rewrite(r *httputil.ProxyRequest) {
	to := *p.upstream
	if path := r.In.URL.Path; path != "/" && path != "" {
		to.Path, to.RawPath = path, r.In.URL.RawPath
	}
	to.RawQuery, r.Out.URL = r.In.URL.RawQuery, &to
	// A local server that sees the client's Host keeps its redirects on the recorder. Any other needs its own name.
	if !isLoopback(hostOf(to.Host)) || !isLoopback(hostOf(r.In.Host)) {
		r.Out.Host = ""
	}
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, ok := r.In.Header[name]; ok {
			r.Out.Header[name] = values
		}
	}
	// After an upgrade, as to WebSocket, calls would pass unrecorded.
	r.Out.Header.Del("Upgrade")
	r.Out.Header.Del("Connection")
}

// A scopeKind says where else than on its own exchange a request can be answered.
type scopeKind int

const (
	stateless   scopeKind = iota // nowhere
	inSession                    // on a resumed stream of its session
	viaEndpoint                  // on the stream that named its address
)

// scopeOf returns what a request shares its series of ids with. That can be a credential, and stays in memory.
func (p *proxy) scopeOf(r *http.Request) (string, scopeKind) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if scope := endpointScope(r.URL); r.Method == http.MethodPost && p.endpoints[scope] > 0 {
		return scope, viaEndpoint
	}
	if id := r.Header.Get(sessionHeader); id != "" {
		return "session " + id, inSession
	}
	return "exchange " + strconv.FormatInt(p.exchanges.Add(1), 10), stateless
}

func endpointScope(u *url.URL) string { return "endpoint " + u.Path + "?" + u.Query().Encode() }

// countStream notes that a stream with this endpoint opens or closes, and returns how many there are.
func (p *proxy) countStream(scope string, change int) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.endpoints[scope] += change
	if p.endpoints[scope] == 0 {
		delete(p.endpoints, scope)
	}
	return p.endpoints[scope]
}

// warnSometimes neither floods standard error nor waits for it.
func (p *proxy) warnSometimes(s *rate.Sometimes, warning string) {
	s.Do(func() { go p.Warnf("trailctl record: %s", warning) })
}

// buffers spares each call the allocation of one.
type buffers struct{ pool sync.Pool }

type buffer = [32 << 10]byte

func (b *buffers) Get() []byte {
	if used, ok := b.pool.Get().(*buffer); ok {
		return used[:]
	}
	return new(buffer)[:]
}

func (b *buffers) Put(used []byte) { b.pool.Put((*buffer)(used)) }
