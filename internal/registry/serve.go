package registry

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"trailctl/internal/listen"
)

const (
	maxHeaders     = 16 << 10
	headerTimeout  = 5 * time.Second
	requestTimeout = 15 * time.Second
	idleTimeout    = 2 * time.Minute // longer than a Go client's, so that the client closes first
)

// A Config says what Serve serves, and where.
type Config struct {
	Path              string // made if need be, unless there is no APIKey
	APIKey            string // if empty, no write is accepted
	Listen            string // HOST:PORT
	CertFile, KeyFile string // for HTTPS
	Warnf             func(format string, args ...any)
}

// Serve tells ready its URL, and answers requests until ctx ends.
func Serve(ctx context.Context, config Config, ready func(url string)) error {
	listener, url, err := config.listen()
	if err != nil {
		return err
	}
	defer listener.Close()
	if config.APIKey != "" {
		if err := Create(config.Path); err != nil {
			return err
		}
	}
	file, err := OpenFile(config.Path)
	if err != nil {
		return err
	}
	if err := file.check(); err != nil {
		return err
	}
	server := &http.Server{
		Handler:           Handler(file, config.APIKey, config.Warnf),
		MaxHeaderBytes:    maxHeaders,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       requestTimeout,
		WriteTimeout:      requestTimeout + lockTimeout,
		IdleTimeout:       idleTimeout,
	}
	defer server.Close()
	ready(url)
	return listen.Serve(ctx, server, listener)
}

func (c Config) listen() (net.Listener, string, error) {
	var secure *tls.Config
	if c.CertFile != "" || c.KeyFile != "" {
		certificate, err := tls.LoadX509KeyPair(c.CertFile, c.KeyFile)
		if err != nil {
			return nil, "", fmt.Errorf("%w; give --tls-cert and --tls-key a certificate and its key in PEM", err)
		}
		secure = &tls.Config{Certificates: []tls.Certificate{certificate}}
	}
	if !strings.Contains(c.Listen, ":") { // an empty address would mean every interface
		return nil, "", fmt.Errorf("--listen %q has no port; write it as HOST:PORT", c.Listen)
	}
	listener, err := net.Listen("tcp", c.Listen)
	if err != nil {
		return nil, "", fmt.Errorf("%w; give --listen another HOST:PORT", err)
	}
	if secure != nil {
		return tls.NewListener(listener, secure), "https://" + listener.Addr().String(), nil
	}
	if !listener.Addr().(*net.TCPAddr).IP.IsLoopback() && c.APIKey != "" {
		c.Warnf("trailctl on other hosts will not send its API key over plain HTTP; give --tls-cert and --tls-key, or put a TLS proxy in front")
	}
	return listener, "http://" + listener.Addr().String(), nil
}
