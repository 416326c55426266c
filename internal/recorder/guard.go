package recorder

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// hostOf returns the name or address in HOST or HOST:PORT.
func hostOf(hostPort string) string { return strings.ToLower((&url.URL{Host: hostPort}).Hostname()) }

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}

// A guard lists the names to allow beside loopback. It keeps web pages from calling the
// upstream through a visitor's browser, which the upstream cannot do once Host is rewritten.
type guard []string

func (g guard) allows(host string) bool {
	return isLoopback(host) || host != "" && slices.ContainsFunc(g, func(name string) bool { return hostOf(name) == host })
}

func (g guard) check(r *http.Request) error {
	local, _ := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	if host := hostOf(r.Host); !g.allows(host) && host != hostOf(local.String()) {
		return fmt.Errorf("the Host %q is not allowed", r.Host)
	}
	for _, origin := range r.Header.Values("Origin") {
		if u, err := url.Parse(origin); err != nil || !g.allows(hostOf(u.Host)) {
			return fmt.Errorf("the Origin %q is not allowed", origin)
		}
	}
	return nil
}
