package event

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"sync"
	"unicode/utf8"

	"trailctl/internal/jsontree"
)

// A Hash is a SHA-256 digest. The zero Hash is null.
type Hash [32]byte

// HashOf returns the SHA-256 of an event's RFC 8785 form, in which integers
// keep all their digits. An event with no such form is hashed as its bytes,
// with any CRLF inside it read as LF. It is safe for concurrent use.
func HashOf(raw []byte) Hash {
	h := hashers.Get().(*Hasher)
	defer hashers.Put(h)
	return h.Text(raw)
}

var hashers = sync.Pool{New: func() any { return new(Hasher) }}

// A Hasher computes HashOf, and keeps its buffers from one event to the next.
type Hasher struct {
	tree      jsontree.Tree
	canonical []byte
}

// Text hashes any event.
func (h *Hasher) Text(raw []byte) Hash {
	if h.tree.ParseAll(raw) != nil {
		return HashBytes(raw)
	}
	return h.Value(h.tree.Root(), raw)
}

// Value hashes v, which was parsed whole from raw.
func (h *Hasher) Value(v jsontree.Value, raw []byte) Hash {
	var ok bool
	if h.canonical, ok = v.AppendCanonical(h.canonical[:0]); !ok {
		return HashBytes(raw)
	}
	return sha256.Sum256(h.canonical)
}

// HashBytes hashes an event that is known to have no RFC 8785 form.
func HashBytes(raw []byte) Hash {
	if crlf := []byte("\r\n"); bytes.Contains(raw, crlf) {
		raw = bytes.ReplaceAll(raw, crlf, crlf[1:])
	}
	return sha256.Sum256(raw)
}

// SplunkCut is the most bytes of an event that Splunk keeps by default.
const SplunkCut = 10_000

// CutHashOf returns the hash of what Splunk's default cut leaves of an event,
// or nil if it leaves all. The cut never splits a character.
func CutHashOf(raw []byte) *Hash {
	if len(raw) <= SplunkCut {
		return nil
	}
	end := SplunkCut
	for end > SplunkCut-utf8.UTFMax+1 && !utf8.RuneStart(raw[end]) {
		end--
	}
	return new(HashBytes(bytes.TrimRight(raw[:end], "\r\n")))
}

// ParseHash reads 0x and 64 hex digits.
func ParseHash(text string) (h Hash, err error) {
	digits, ok := strings.CutPrefix(text, "0x")
	if ok && len(digits) == hex.EncodedLen(len(h)) {
		if _, err = hex.Decode(h[:], []byte(digits)); err == nil {
			return h, nil
		}
	}
	return Hash{}, fmt.Errorf("%.80q is not a hash, which is 0x and 64 hex digits", text)
}

// IsZero reports whether h is null.
func (h Hash) IsZero() bool { return h == Hash{} }

// String returns 0x and 64 hex digits, or "" if h is null.
func (h Hash) String() string { return string(h.appendText(make([]byte, 0, 66))) }

func (h Hash) appendText(dst []byte) []byte {
	if h.IsZero() {
		return dst
	}
	return hex.AppendEncode(append(dst, "0x"...), h[:])
}

func (h Hash) appendJSON(dst []byte) []byte {
	if h.IsZero() {
		return append(dst, "null"...)
	}
	return append(h.appendText(append(dst, '"')), '"')
}

// AppendText appends what String returns.
func (h Hash) AppendText(dst []byte) ([]byte, error) { return h.appendText(dst), nil }

// MarshalText returns what String does.
func (h Hash) MarshalText() ([]byte, error) { return h.appendText(nil), nil }

// MarshalJSON returns a string, or null for the zero Hash.
func (h Hash) MarshalJSON() ([]byte, error) { return h.appendJSON(nil), nil }

// UnmarshalText reads what MarshalText writes.
func (h *Hash) UnmarshalText(text []byte) (err error) {
	*h = Hash{}
	if len(text) > 0 {
		*h, err = ParseHash(string(text))
	}
	return err
}
