package ingest

import (
	"bytes"
	"crypto/sha256"
	"sync"

	"trailctl/ingest/internal/jsontree"
)

// HashEvent returns the SHA-256 of an event's RFC 8785 form, in which integers
// keep all their digits. An event with no such form is hashed as its bytes,
// with any CRLF inside it read as LF. It is safe for concurrent use.
func HashEvent(raw []byte) Hash {
	h := hashers.Get().(*hasher)
	defer hashers.Put(h)
	return h.text(raw)
}

var hashers = sync.Pool{New: func() any { return new(hasher) }}

// A hasher keeps its buffers from one event to the next.
type hasher struct {
	tree      jsontree.Tree
	canonical []byte
}

func (h *hasher) text(raw []byte) Hash {
	if h.tree.ParseAll(raw) != nil {
		return hashBytes(raw)
	}
	return h.value(h.tree.Root(), raw)
}

// value hashes v, which was parsed from raw.
func (h *hasher) value(v jsontree.Value, raw []byte) Hash {
	var ok bool
	if h.canonical, ok = v.AppendCanonical(h.canonical[:0]); !ok {
		return hashBytes(raw)
	}
	return sha256.Sum256(h.canonical)
}

func hashBytes(raw []byte) Hash {
	if crlf := []byte("\r\n"); bytes.Contains(raw, crlf) {
		raw = bytes.ReplaceAll(raw, crlf, crlf[1:])
	}
	return sha256.Sum256(raw)
}
