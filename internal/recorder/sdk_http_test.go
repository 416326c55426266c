package recorder

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"
)

// A site is a recorder in front of a server, both on loopback.
type site struct {
	testing.TB
	url, upstream, log string
	warnings           chan string
	stop               func()
}

func newSite(t testing.TB, handler http.Handler, route Route) *site {
	upstream := httptest.NewServer(handler)
	t.Cleanup(upstream.Close)
	s := &site{TB: t, upstream: upstream.URL, log: filepath.Join(t.TempDir(), "calls.jsonl"), warnings: make(chan string, 100)}
	route.Listen, route.Upstream = ":0", upstream.URL+"/mcp"
	opts := Options{Log: s.log, Server: "s", Actor: "anyone", Warnf: func(format string, args ...any) { s.warnings <- fmt.Sprintf(format, args...) }}
	ctx, cancel := context.WithCancel(context.Background())
	urls, done := make(chan string), make(chan error)
	go func() { done <- Serve(ctx, route, opts, func(url string) { urls <- url }) }()
	select {
	case s.url = <-urls:
	case err := <-done:
		t.Fatal(err)
	}
	s.stop = sync.OnceFunc(func() {
		cancel()
		must(t, <-done)
	})
	t.Cleanup(s.stop)
	return s
}

// has waits for so many calls to end, and demands these fields of them.
func (s *site) has(fields string, want ...string) {
	s.Helper()
	eventually(s, "the calls' lines", func() bool { return len(callsIn(s.log, fields)) >= len(want) })
	if diff := cmp.Diff(want, callsIn(s.log, fields)); diff != "" {
		s.Errorf("%.3000s", diff)
	}
}

type transport struct {
	version string
	options *mcp.StreamableHTTPOptions // nil for the older transport
}

var transports = map[string]transport{
	"sessions":                {"2025-11-25", &mcp.StreamableHTTPOptions{}},
	"sessions, JSON":          {"2025-03-26", &mcp.StreamableHTTPOptions{JSONResponse: true}},
	"no sessions":             {"2025-11-25", &mcp.StreamableHTTPOptions{Stateless: true}},
	"the stateless protocol":  {"2026-07-28", &mcp.StreamableHTTPOptions{Stateless: true}},
	"the older SSE transport": {"2024-11-05", nil},
}

func (tr transport) handler(server *mcp.Server) http.Handler {
	get := func(*http.Request) *mcp.Server { return server }
	if tr.options == nil {
		return mcp.NewSSEHandler(get, nil)
	}
	return mcp.NewStreamableHTTPHandler(get, tr.options)
}

func (tr transport) connect(t testing.TB, url string) *mcp.ClientSession {
	own := &http.Client{Transport: &http.Transport{}}
	var over mcp.Transport = &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: own}
	if tr.options == nil {
		over = &mcp.SSEClientTransport{Endpoint: url, HTTPClient: own}
	}
	client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil)
	session, err := client.Connect(t.Context(), over, &mcp.ClientSessionOptions{ProtocolVersion: tr.version})
	must(t, err)
	if got := session.InitializeResult().ProtocolVersion; got != tr.version {
		t.Fatalf("the protocol is %s, want %s", got, tr.version)
	}
	t.Cleanup(func() {
		session.Close()
		own.CloseIdleConnections()
	})
	return session
}

func TestEachTransportOfTheSDK(t *testing.T) {
	t.Parallel()
	for name, tr := range transports {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			release, ctx := make(chan struct{}), t.Context()
			s := newSite(t, tr.handler(newServer(release)), Route{})
			slow, quick := tr.connect(t, s.url), tr.connect(t, s.url)
			// The two clients' ids collide, and the first call outlasts the others.
			ended := make(chan error)
			go func() { ended <- do(ctx, slow, "wait") }()
			eventually(t, "the request's line", func() bool { return len(linesOf(s.log)) == 1 })
			must(t, do(ctx, quick, "hello"))
			failed := do(ctx, quick, "fail")
			_, err := quick.ReadResource(ctx, &mcp.ReadResourceParams{URI: "file:///a"})
			must(t, err)
			_, err = quick.GetPrompt(ctx, &mcp.GetPromptParams{Name: "greet"})
			must(t, err)
			_, err = quick.ListTools(ctx, nil)
			must(t, err)
			_, refused := quick.CallTool(ctx, &mcp.CallToolParams{Name: "nothing"})
			close(release)
			if err := <-ended; err != nil || failed == nil || refused == nil {
				t.Error("the clients saw", err, failed, refused)
			}
			s.has("[tool,uri,prompt,args.text,outcome,result.structuredContent.text,result.contents.0.text,error.code]",
				`["do","hello","ok","hello"]`, `["do","fail","error"]`, `["file:///a","ok","read"]`, `["greet","ok"]`,
				`["nothing","error",-32602]`, `["do","wait","ok","wait"]`)
			if id := slow.ID(); id != "" && strings.Contains(strings.Join(linesOf(s.log), ""), id) {
				t.Error("the session's id is in the log")
			}
		})
	}
}

func TestResponseOnAResumedStream(t *testing.T) {
	t.Parallel()
	tr := transport{"2025-11-25", &mcp.StreamableHTTPOptions{EventStore: mcp.NewMemoryEventStore(nil)}}
	handler, resumed := tr.handler(newServer(nil)), make(chan bool, 10)
	s := newSite(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Last-Event-ID") != "" {
			resumed <- true
		}
		handler.ServeHTTP(w, r)
	}), Route{})
	must(t, do(t.Context(), tr.connect(t, s.url), "resume"))
	s.has("[args.text,outcome,result.structuredContent.text]", `["resume","ok","resume"]`)
	if len(resumed) == 0 {
		t.Error("the client did not resume")
	}
}

func TestCallThatTheClientGivesUp(t *testing.T) {
	t.Parallel()
	tr := transport{"2026-07-28", &mcp.StreamableHTTPOptions{Stateless: true, PropagateRequestCancellation: true}}
	s := newSite(t, tr.handler(newServer(nil)), Route{})
	session, ended := tr.connect(t, s.url), make(chan error)
	ctx, cancel := context.WithCancel(t.Context())
	go func() { ended <- do(ctx, session, "hang") }()
	eventually(t, "the request's line", func() bool { return len(linesOf(s.log)) == 1 })
	cancel()
	if <-ended == nil {
		t.Error("the call succeeded")
	}
	s.has("[args.text,outcome,ended]", `["hang","unknown","connection closed"]`)
}

func TestFailingLogFailsNoCallOverHTTP(t *testing.T) {
	t.Parallel()
	tr := transports["sessions"]
	s := newSite(t, tr.handler(newServer(nil)), Route{})
	eventually(t, "the log", func() bool { return os.Rename(s.log, s.log+".1") == nil })
	must(t, os.Mkdir(s.log, 0o700))
	session := tr.connect(t, s.url)
	for range 3 {
		must(t, do(t.Context(), session, "lost"))
	}
	eventually(t, "the warning", func() bool { return len(s.warnings) > 0 && strings.Contains(<-s.warnings, "dropped so far: 3") })
}

func TestThousandOpenStreams(t *testing.T) {
	const streams = 1000
	tr, release := transports["sessions"], make(chan struct{})
	s := newSite(t, tr.handler(newServer(release)), Route{})
	session := tr.connect(t, s.url)
	var calls errgroup.Group
	for range streams {
		calls.Go(func() error { return do(t.Context(), session, "wait") })
	}
	eventually(t, "every request's line", func() bool { return len(linesOf(s.log)) == streams })
	must(t, do(t.Context(), session, "hello"))
	close(release)
	must(t, calls.Wait())
	s.has("[args.text,outcome]", append([]string{`["hello","ok"]`}, slices.Repeat([]string{`["wait","ok"]`}, streams)...)...)
	for i, line := range linesOf(s.log) {
		if gjson.Get(line, "seq").Int() != int64(i+1) {
			t.Fatalf("line %d is %s", i+1, line)
		}
	}
}

// proxyMain is "proxy LOG UPSTREAM".
func proxyMain() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	opts := Options{Log: os.Args[1], Server: "s", Warnf: func(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }}
	if err := Serve(ctx, Route{Listen: "0", Upstream: os.Args[2]}, opts, func(url string) { fmt.Println(url) }); err != nil {
		panic(err)
	}
}

// BenchmarkHTTPDelay times the same calls with and without a recorder in a process of its own, in turn.
// bareProxyMain is "bareproxy UPSTREAM": the standard library's reverse proxy, which logs nothing.
func bareProxyMain() {
	upstream, _ := url.Parse(os.Args[1])
	fmt.Println(httptest.NewServer(httputil.NewSingleHostReverseProxy(upstream)).URL + "/mcp")
	time.Sleep(time.Hour)
}

// startProxy returns a running program, and the URL that it prints.
func startProxy(b *testing.B, args ...string) (*exec.Cmd, string) {
	proxy := exec.CommandContext(b.Context(), args[0], args[1:]...)
	stdout, err := proxy.StdoutPipe()
	must(b, err)
	must(b, proxy.Start())
	address, err := bufio.NewReader(stdout).ReadString('\n')
	must(b, err)
	return proxy, strings.TrimSpace(address)
}

func BenchmarkHTTPDelay(b *testing.B) {
	for _, name := range []string{"sessions", "the stateless protocol", "the older SSE transport"} {
		b.Run(name, func(b *testing.B) {
			tr, log := transports[name], filepath.Join(b.TempDir(), "calls.jsonl")
			upstream := httptest.NewServer(tr.handler(newServer(nil)))
			b.Cleanup(upstream.Close)
			proxy, address := startProxy(b, "proxy", log, upstream.URL+"/mcp")
			_, bareAddress := startProxy(b, "bareproxy", upstream.URL)
			recorded := tr.connect(b, address)
			compareDelay(b, []*mcp.ClientSession{tr.connect(b, upstream.URL+"/mcp"), recorded, tr.connect(b, bareAddress)}, log, func() {
				must(b, recorded.Close())
				must(b, proxy.Process.Signal(os.Interrupt))
				must(b, proxy.Wait())
			})
		})
	}
}
