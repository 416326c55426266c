// Package registrytest runs the real registry on loopback for tests.
package registrytest

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"trailctl/internal/registry"
)

// APIKey is the key that a Server demands for writes.
const APIKey = "test-key-5c1e7a90d3b2"

// A Request is one that a Server received.
type Request struct {
	Time   time.Time // by the real clock
	Method string
	Path   string
	Header http.Header
	Body   []byte
}

// A Hook answers a request in the registry's place. It can pass the request on
// to next, the real handler, with w or with a recorder of its own.
type Hook func(w http.ResponseWriter, r *http.Request, next http.Handler)

// A Server is a registry that lives as long as a test. Its methods are safe for concurrent use.
type Server struct {
	URL  string
	File *registry.File // what it serves, for writing behind a client's back

	handler  http.Handler
	mu       sync.Mutex
	now      time.Time
	hook     Hook
	requests []Request
}

// New starts an empty registry.
func New(t testing.TB) *Server {
	t.Helper()
	path := filepath.Join(t.TempDir(), "registry")
	if err := registry.Create(path); err != nil {
		t.Fatal(err)
	}
	file, err := registry.OpenFile(path)
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{File: file}
	file.Now = s.clock
	s.handler = registry.Handler(file, APIKey, t.Logf)
	server := httptest.NewServer(s)
	t.Cleanup(func() {
		server.CloseClientConnections() // ends hooks that wait on r.Context()
		server.Close()
	})
	s.URL = server.URL
	return s
}

// SetTime fixes registeredAt for later writes. The zero time restores the real clock.
func (s *Server) SetTime(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.now = now
}

func (s *Server) clock() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.now.IsZero() {
		return time.Now()
	}
	return s.now
}

// Intercept gives later requests to hook. Nil restores the real handler.
func (s *Server) Intercept(hook Hook) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hook = hook
}

// Requests returns all that were received, intercepted ones too, in order.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// ServeHTTP lets a test put the same registry behind a listener of its own.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	s.mu.Lock()
	s.requests = append(s.requests, Request{time.Now(), r.Method, r.URL.Path, r.Header.Clone(), body})
	hook := s.hook
	s.mu.Unlock()
	if hook != nil {
		hook(w, r, s.handler)
	} else {
		s.handler.ServeHTTP(w, r)
	}
}

// Reply returns a Hook that gives every request the same answer. Headers come as name, value pairs.
func Reply(status int, body string, headers ...string) Hook {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		for pair := range slices.Chunk(headers, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}
