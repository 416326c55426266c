// Package listen opens the address of a --listen flag.
package listen

import (
	"cmp"
	"fmt"
	"net"
	"strconv"
)

// On listens at HOST:PORT. With no host it listens on loopback, and not on every interface.
func On(address string) (net.Listener, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host, port = "", address
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return nil, fmt.Errorf("--listen %q has no port; write it as PORT or HOST:PORT", address)
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port))
	if err != nil {
		return nil, fmt.Errorf("%w; give --listen another address", err)
	}
	return listener, nil
}
