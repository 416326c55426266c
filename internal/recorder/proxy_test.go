package recorder

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/zstd"
)

// plainClient adds no header, and follows no redirect.
var plainClient = &http.Transport{DisableCompression: true, DisableKeepAlives: true}

// open sends a request, whose headers are names and values in turn.
func (s *site) open(method, url, body string, headers ...string) (int, http.Header, io.Reader) {
	s.Helper()
	r, err := http.NewRequest(method, url, strings.NewReader(body))
	must(s, err)
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Add(pair[0], pair[1])
	}
	if host := r.Header.Get("Host"); host != "" {
		r.Host = host
	}
	response, err := plainClient.RoundTrip(r)
	must(s, err)
	s.Cleanup(func() { response.Body.Close() })
	return response.StatusCode, response.Header, response.Body
}

func (s *site) post(body string, headers ...string) (int, string) {
	s.Helper()
	status, _, reader := s.open(http.MethodPost, s.url, body, headers...)
	text, err := io.ReadAll(reader)
	must(s, err)
	return status, string(text)
}

func answering(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, text)
	}
}

func TestUpstreamAndClientSeeTheSameAsWithoutTheRecorder(t *testing.T) {
	t.Parallel()
	s := newSite(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Header.Del("Connection")
		w.Header()["Content-Type"], w.Header()["Date"], w.Header()["X-Accel-Buffering"] = nil, []string{"today"}, []string{"no"}
		w.WriteHeader(http.StatusTeapot)
		fmt.Fprintln(w, r.Method, r.RequestURI, r.ContentLength, r.Header, string(body))
	}), Route{})
	var seen []string
	for _, base := range []string{s.upstream, strings.TrimSuffix(s.url, "/mcp")} {
		status, header, reader := s.open(http.MethodPost, base+"/a%2Fb//c?x=1;y=%zz", "\x00 not JSON\r\n",
			"Authorization", "Bearer t", "Mcp-Name", "=?base64?w6k=?=", "Mcp-Param-A", "1", "Mcp-Param-A", "2", "X-Forwarded-For", "192.0.2.1", "Origin", "http://localhost:6274")
		body, _ := io.ReadAll(reader)
		seen = append(seen, fmt.Sprint(status, header, string(body)))
	}
	if diff := cmp.Diff(seen[0], seen[1]); diff != "" {
		t.Error(diff)
	}
}

func TestEachPieceOfAStreamPassesAtOnce(t *testing.T) {
	t.Parallel()
	pieces := make(chan string)
	s := newSite(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		w.(http.Flusher).Flush()
		for piece := range pieces {
			_, _ = io.WriteString(w, piece)
			w.(http.Flusher).Flush()
		}
	}), Route{})
	_, _, stream := s.open(http.MethodPost, s.url, request("1", "\n{}"))
	for _, piece := range []string{": ping\n\n", "retry: 5\rdata:\r\r", `data: {"id":1,"method":"roots/list"}` + "\n\n", `data: {"result":` + "\r", "\ndata:{},", `"id":1}`, "\r\n\r\n"} {
		pieces <- piece
		got := make([]byte, len(piece))
		if _, err := io.ReadFull(stream, got); err != nil || string(got) != piece {
			t.Fatalf("got %q, %v; want %q", got, err, piece)
		}
	}
	close(pieces)
	s.has("[args,result,outcome]", `[{},{},"ok"]`)
}

func TestEventsInPiecesOfAnySize(t *testing.T) {
	const stream = "\ufeffevent: endpoint\r\ndata: /m?s=1\r\n\r\n: {\"comment\":1}\nid: {}\n\ndata: {\"cut\":\n\ndata:{\"a\":\rdata: \"b: c\"}\revent: message\r\r"
	for size := 1; size <= len(stream); size++ {
		var got []string
		events := eventStream{
			messages: splitter{framed: true, emit: func(m message) { got = append(got, string(m.text)) }},
			endpoint: func(uri string) { got = append(got, uri) },
		}
		for chunk := range slices.Chunk([]byte(stream), size) {
			_, _ = events.Write(chunk)
		}
		if !slices.Equal(got, []string{"/m?s=1", "{\"a\":\n\"b: c\"}"}) || !events.hasIDs {
			t.Fatalf("in pieces of %d: %q", size, got)
		}
	}
}

func TestRefusalsAndTheCredentialsInThem(t *testing.T) {
	t.Parallel()
	s := newSite(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(r.Header.Get("X-Status"))
		w.WriteHeader(status) // with the body unread
		_, _ = io.WriteString(w, r.Header.Get("X-Body"))
	}), Route{})
	for _, c := range [][2]string{
		{"401", "bad token hunter-1"}, {"403", `{"id":null,"error":{"message":"no scope"}}`},
		{"401", `{"id":1,"error":{"message":"hunter-1 has expired"}}`}, {"404", `{"error":{"message":"no session hunter-2"}}`},
		{"400", `{"error":{"message":"hunter-3"}}`}, {"500", response("1", "{}")}, {"307", ""}, {"200", ""},
	} {
		status, body := s.post(request("1", "{}"), "X-Status", c[0], "X-Body", c[1], "Authorization", "Bearer hunter-1", sessionHeader, "hunter-2", "Cookie", "a=hunter-3; b=")
		if strconv.Itoa(status) != c[0] || body != c[1] {
			t.Errorf("got %d %q, want %q", status, body, c)
		}
	}
	s.has("[outcome,httpStatus,error.message,responseOmitted.bytes,ended]", `["denied",401]`, `["denied",403,"no scope"]`, `["denied",401,51]`,
		`["error",404,43]`, `["error",400,32]`, `["error",500]`, `["unknown",307,"redirected"]`, `["unknown","connection closed"]`)
	if log := strings.Join(linesOf(s.log), ""); strings.Contains(log, "hunter") {
		t.Errorf("a credential is in the log:\n%s", log)
	}
}

// The calls stay open, as after a stream that was dropped. Only what the upstream accepts can end them.
func TestWhatEndsACallInASession(t *testing.T) {
	t.Parallel()
	s := newSite(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if w.Header().Set("Content-Type", "text/event-stream"); r.Header.Get("X-Stranger") != "" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprintf(w, "id: 1\ndata: %s\n\n", r.Header.Get("X-Body"))
	}), Route{})
	cancel := `{"method":"notifications/cancelled","params":{"requestId":1}}`
	s.post("["+request("1", "1")+","+request("2", "2")+"]", sessionHeader, "a")
	s.post(request("1", "3"), sessionHeader, "b")
	s.post(request("1", "4"), sessionHeader, "a", "X-Stranger", "yes")
	s.post(strings.Replace(cancel, "1", "2", 1), sessionHeader, "a", "X-Stranger", "yes")
	s.post(`{"id":2,"method":"ping"}`, sessionHeader, "a", "X-Body", response("2", "{}"))
	s.post(cancel, sessionHeader, "a")
	s.open(http.MethodDelete, s.url, "", sessionHeader, "a")
	s.stop()
	got := callsIn(s.log, "[args,outcome,ended]")
	slices.Sort(got)
	want := []string{`[1,"unknown","cancelled"]`, `[2,"unknown","session ended"]`, `[3,"unknown","recorder stopped"]`, `[4,"denied"]`}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestOlderTransportThatLeadsPastTheRecorder(t *testing.T) {
	t.Parallel()
	hangUp := make(chan struct{})
	s := newSite(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			w.WriteHeader(http.StatusAccepted)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, "event: endpoint\ndata: http://elsewhere.invalid/mcp?session=hunter\n\n")
		w.(http.Flusher).Flush()
		<-hangUp
	}), Route{})
	s.open(http.MethodGet, s.url, "")
	if warning := <-s.warnings; !strings.Contains(warning, "sends clients to elsewhere.invalid,") || strings.Contains(warning, "hunter") {
		t.Error(warning)
	}
	s.open(http.MethodPost, s.url+"?session=hunter", request("1", "{}"))
	close(hangUp)
	s.has("[outcome,ended]", `["unknown","connection closed"]`)
}

func TestUpstreamThatHangsUp(t *testing.T) {
	t.Parallel()
	s := newSite(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }), Route{})
	if status, _ := s.post(request("1", "{}")); status != http.StatusBadGateway || !strings.Contains(<-s.warnings, "no answer from the upstream") {
		t.Error("status", status)
	}
	s.has("[outcome,ended]", `["unknown","no answer from the upstream"]`)
}

func TestCompressedBodies(t *testing.T) {
	t.Parallel()
	for encoding, compressor := range map[string]func(io.Writer) io.WriteCloser{
		"gzip":    func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) },
		"deflate": func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) },
		"br":      func(w io.Writer) io.WriteCloser { return brotli.NewWriter(w) },
		"zstd":    func(w io.Writer) io.WriteCloser { z, _ := zstd.NewWriter(w); return z },
	} {
		compress := func(text string) string {
			var out bytes.Buffer
			w := compressor(&out)
			_, _ = io.WriteString(w, text)
			must(t, w.Close())
			return out.String()
		}
		reply := compress(response("1", "2"))
		s := newSite(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Encoding", encoding)
			answering(reply)(w, r)
		}), Route{})
		if _, body := s.post(compress(request("1", "1")), "Content-Encoding", encoding); body != reply {
			t.Errorf("%s: the response changed", encoding)
		}
		s.has("[args,result,outcome]", `[1,2,"ok"]`)
		if status, _ := s.post(request("1", "1"), "Content-Encoding", encoding+", unheard-of"); status != http.StatusUnsupportedMediaType {
			t.Errorf("a request that cannot be read got %d", status)
		}
	}
}

func TestHugeRequestPassesAndLeavesItsSize(t *testing.T) {
	t.Parallel()
	s := newSite(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, response("1", fmt.Sprint(n)))
	}), Route{})
	huge := request("1", `{"s":"`+strings.Repeat("x", maxMessage)+`"}`)
	s.post(huge)
	s.has("[tool,requestOmitted.bytes,result]", fmt.Sprintf(`["t",%d,%[1]d]`, len(huge)))
}

func TestGuard(t *testing.T) {
	t.Parallel()
	s := newSite(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Host, r.Header["Upgrade"]) }), Route{AllowHosts: []string{"MCP.example"}})
	own := hostAndPort(s.url)
	if !strings.HasPrefix(own, "127.0.0.1:") {
		t.Fatal("it listens on", own)
	}
	for _, c := range []struct{ header, value, upstreamSees string }{
		{"Host", "localhost:1", "localhost:1[]"},
		{"Host", "mcp.example", hostAndPort(s.upstream) + "[]"},
		{"Origin", "https://mcp.example", own + "[]"},
		{"Origin", "http://[::1]:6274", own + "[]"},
		{"Upgrade", "websocket", own + "[]"},
		{"Host", "rebound.invalid", ""},
		{"Host", "localhost.invalid", ""},
		{"Origin", "https://page.invalid", ""},
		{"Origin", "null", ""},
	} {
		status, body := s.post("", c.header, c.value, "Connection", "Upgrade")
		if c.upstreamSees == "" && status != http.StatusForbidden || c.upstreamSees != "" && body != c.upstreamSees {
			t.Errorf("%s: %s gives %d %s", c.header, c.value, status, body)
		}
	}
}

func hostAndPort(text string) string {
	u, _ := url.Parse(text)
	return u.Host
}

func TestOnlyTheUpstreamIsAsked(t *testing.T) {
	t.Parallel()
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("another server was asked") }))
	defer other.Close()
	s := newSite(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, other.URL+r.URL.Path, http.StatusTemporaryRedirect)
	}), Route{})
	// A client that takes the recorder for a forward proxy names the other server itself.
	recorder := &url.URL{Scheme: "http", Host: hostAndPort(s.url)}
	r, _ := http.NewRequest(http.MethodGet, other.URL+"/", nil)
	response, err := (&http.Transport{Proxy: http.ProxyURL(recorder), DisableKeepAlives: true}).RoundTrip(r)
	must(t, err)
	defer response.Body.Close()
	if got := response.Header.Get("Location"); got != other.URL+"/mcp" {
		t.Errorf("got %s to %q", response.Status, got)
	}
}

func TestUpstreamThatIsTheRecorder(t *testing.T) {
	for upstream, want := range map[string]bool{"http://localhost:80": true, "http://127.0.0.1:80/mcp": true, "http://127.0.0.1:81": false, "http://127.0.0.2:80": false} {
		u, err := parseUpstream(upstream)
		if must(t, err); leadsTo(u, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 80}) != want {
			t.Errorf("%s: want %t", upstream, want)
		}
	}
}

func TestActors(t *testing.T) {
	t.Parallel()
	jwt := "eyJhbGciOiJub25lIn0." + base64.RawURLEncoding.EncodeToString([]byte(`{"sub":"zoe","https://a.example/id":7,"roles":["a"]}`)) + ".c2ln"
	for _, c := range []struct {
		from    string
		headers []string
		want    string
	}{
		{"jwt:sub", []string{"Authorization", "Bearer " + jwt}, "zoe"},
		{"jwt:https://a.example/id", []string{"Authorization", "DPoP " + jwt}, "7"},
		{"jwt:roles", []string{"Authorization", "Bearer " + jwt}, "anyone"},
		{"jwt:sub", []string{"Authorization", "Bearer opaque"}, "anyone"},
		{"header:x-auth-request-email", []string{"X-Auth-Request-Email", "zoe@a.example", "Cookie", "user=zoe@a.example"}, "zoe@a.example"},
		{"header:X-User", []string{"X-User", "forged", "X-User", "zoe"}, "forged, zoe"},
		{"header:X-User", nil, "anyone"},
		{"header:X-User", []string{"X-User", jwt}, "sha256:"},
		{"header:X-User", []string{"X-User", "Basic em9lOnB3"}, "sha256:"},
		{"header:X-User", []string{"X-User", "opaque", "X-Api-Key", "opaque"}, "sha256:"},
	} {
		from, err := ParseActorSource(c.from)
		must(t, err)
		s := newSite(t, answering(response("1", "1")), Route{ActorFrom: from})
		s.post(request("1", "1"), c.headers...)
		s.stop()
		if got := callsIn(s.log, "actor"); len(got) != 1 || got[0] != `"`+c.want+`"` && (c.want != "sha256:" || !strings.HasPrefix(got[0], `"sha256:`)) {
			t.Errorf("%s with %q gives %s", c.from, c.headers, got)
		}
	}
	for _, bad := range []string{"sub", "jwt:", "header:a b", "header:authorization", "header:Cookie", "header:Mcp-Session-Id", "header:X-API-Key", "header:X-Auth", "jwt:access_token", "jwt:sid"} {
		if _, err := ParseActorSource(bad); err == nil {
			t.Errorf("%s is accepted", bad)
		}
	}
}
