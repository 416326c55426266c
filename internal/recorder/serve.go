package recorder

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"trailctl/internal/listen"
)

const headerTimeout = 30 * time.Second

// A Route says where to take requests, and where to send them.
type Route struct {
	Listen     string // PORT or :PORT on loopback, or HOST:PORT
	Upstream   string
	ActorFrom  ActorSource // where it finds none, Options.Actor stands
	AllowHosts []string    // names to accept in Host and Origin, beside loopback
}

// Serve records an HTTP server, as a reverse proxy, until ctx ends. It tells ready the URL for clients.
func Serve(ctx context.Context, route Route, o Options, ready func(url string)) error {
	upstream, err := parseUpstream(route.Upstream)
	if err != nil {
		return err
	}
	for _, name := range route.AllowHosts {
		if hostOf(name) == "" || strings.ContainsAny(name, "/*, ") {
			return fmt.Errorf("--allow-host %q is no host name; write one like mcp.example.com", name)
		}
	}
	listener, err := listen.On(route.Listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	address := listener.Addr().(*net.TCPAddr)
	if leadsTo(upstream, address) {
		return errors.New("--upstream is the recorder's own address; give --listen another port")
	}
	if !address.IP.IsLoopback() {
		o.Warnf("trailctl record: other hosts can now reach the upstream, over plain HTTP; put a TLS proxy in front")
	}
	if host, port, _ := net.SplitHostPort(route.Listen); host != "" && !address.IP.IsUnspecified() {
		route.AllowHosts = append([]string{net.JoinHostPort(host, port)}, route.AllowHosts...)
	}

	log := openLog(o)
	defer log.close("recorder stopped")
	p := newProxy(upstream, route, o, log.calls)
	defer p.transport.CloseIdleConnections()
	server := &http.Server{Handler: p, ReadHeaderTimeout: headerTimeout, IdleTimeout: 10 * time.Minute}
	defer server.Close()
	defer p.stopping.Store(true)
	ready("http://" + address.String() + upstream.EscapedPath())
	return listen.Serve(ctx, server, listener)
}

// parseUpstream never quotes the URL, which may hold a credential.
func parseUpstream(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return nil, errors.New("give --upstream the server's URL, such as http://127.0.0.1:3000/mcp")
	case u.User != nil || u.RawQuery != "":
		return nil, errors.New("--upstream takes no user name or query; let the client send those, and they pass through")
	}
	return u, nil
}

// leadsTo reports whether the upstream is plainly this address, so that each request would go round for ever.
func leadsTo(upstream *url.URL, address *net.TCPAddr) bool {
	host := hostOf(upstream.Host)
	return upstream.Port() == strconv.Itoa(address.Port) &&
		(host == address.IP.String() || host == "localhost" && address.IP.IsLoopback() || isLoopback(host) && address.IP.IsUnspecified())
}
