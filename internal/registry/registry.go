// Package registry gives one interface to a registry behind a URL, which it
// paces and retries, and to the local registry in a file, which it can also serve.
package registry

import (
	"context"
	"errors"
	"net"
	"strconv"
	"strings"
	"time"

	"trailctl/internal/lemma"
	"trailctl/seal"
)

// DefaultRate is the requests a second that a remote registry gets.
const DefaultRate = 20

// ErrUnreachable marks the errors of a remote registry that has stopped giving
// usable answers to anyone. For a while after it, requests fail at once.
var ErrUnreachable = errors.New("the registry could not be reached")

// A Registry stores documents for good: the first write to a docHash wins, and
// a later one succeeds and changes nothing. It is safe for concurrent use, and
// needs no closing.
type Registry interface {
	// Register returns nil once the registry has said that it holds the docHash.
	Register(context.Context, lemma.Document) error

	// Lookup returns lemma.ErrNotFound only if the registry said so.
	Lookup(context.Context, seal.DocHash) (lemma.Entry, error)

	// Writable reports why Register could not work, without using the network.
	Writable() error

	// Concurrency is how many requests at once it takes to reach full speed.
	Concurrency() int
}

// Options say how to treat a remote registry. The zero value suits lookups.
type Options struct {
	APIKey string  // sent with writes only
	Rate   float64 // most requests in any second, retries included; 0 is DefaultRate

	Timeout  time.Duration // for one attempt; 0 is 10 s
	Patience time.Duration // how long a failing request is retried; 0 is 2 s
	MaxPause time.Duration // how long one request waits, in all, when the registry asks it to; 0 is 30 s

	// OutageMemory is how long requests fail at once after the registry was given up; 0 is a minute.
	OutageMemory time.Duration
}

// IsFile reports whether an address is a file's path and not a URL.
// HOST:PORT counts as a URL, and is refused as one, so that it never names a new file.
func IsFile(address string) bool {
	host, port, _ := net.SplitHostPort(address)
	_, err := strconv.ParseUint(strings.TrimSuffix(port, "/"), 10, 16)
	return !strings.Contains(address, "://") && (err != nil || strings.ContainsAny(host, `/\`))
}

// Open returns the registry at a URL or in a file. It creates no file and sends nothing.
func Open(address string, options Options) (Registry, error) {
	if !IsFile(address) {
		return openRemote(address, options)
	}
	file, err := OpenFile(address)
	if err != nil {
		return nil, err
	}
	return file, nil
}

// DocumentURL returns where anyone can read a document's entry, or "" for a file.
func DocumentURL(address string, docHash seal.DocHash) string {
	if IsFile(address) {
		return ""
	}
	return lemma.DocumentURL(address, docHash)
}

// Sleep waits for d, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}
