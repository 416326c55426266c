package commit

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"math/big"
	"strings"

	"github.com/consensys/gnark-crypto/ecc/bn254/fr"

	"trailctl/commit/poseidon"
)

// A Hash is a root, a leaf or an inner node: a big-endian field element.
type Hash [32]byte

// ParseHash reads up to 64 hex digits in either case, with or without 0x.
func ParseHash(text string) (Hash, error) {
	var h Hash
	number, ok := decodeNumber(text)
	if !ok || len(number) > len(h) {
		return h, errors.New("a hash is 0x and 1 to 64 hex digits")
	}
	copy(h[len(h)-len(number):], number)
	return h, nil
}

// String returns 0x and hex with no leading zeros, as the SDK writes it.
func (h Hash) String() string { return string(appendNumber(nil, h[:])) }

// AppendText appends the text of String.
func (h Hash) AppendText(dst []byte) ([]byte, error) { return appendNumber(dst, h[:]), nil }

// MarshalText returns the text of String.
func (h Hash) MarshalText() ([]byte, error) { return h.AppendText(nil) }

// UnmarshalText reads what ParseHash does.
func (h *Hash) UnmarshalText(text []byte) (err error) {
	*h, err = ParseHash(string(text))
	return err
}

// RandomnessSize is the length of new randomness: the most bytes that always
// stay below the field's prime.
const RandomnessSize = 31

// Randomness blinds every leaf of a document. It is a big-endian number of any
// length, taken modulo the field's prime. Whoever has it and a leaf can test
// guesses at that leaf's value.
type Randomness []byte

// NewRandomness draws RandomnessSize random bytes.
func NewRandomness() Randomness {
	r := make(Randomness, RandomnessSize)
	_, _ = rand.Read(r) // documented never to fail
	return r
}

// ParseRandomness reads one or more hex digits in either case, with or without
// 0x. An odd number of digits gains a leading zero.
func ParseRandomness(text string) (Randomness, error) {
	number, ok := decodeNumber(text)
	if !ok {
		return nil, errors.New("randomness is one or more hex digits, with or without 0x")
	}
	return number, nil
}

// String returns 0x and two hex digits for each byte.
func (r Randomness) String() string { return "0x" + hex.EncodeToString(r) }

// MarshalText returns the text of String.
func (r Randomness) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText reads what ParseRandomness does.
func (r *Randomness) UnmarshalText(text []byte) (err error) {
	*r, err = ParseRandomness(string(text))
	return err
}

func (r Randomness) element() (e poseidon.Element) {
	if len(r) > len(e) {
		return reduce(new(big.Int).SetBytes(r))
	}
	copy(e[len(e)-len(r):], r)
	return e
}

func reduce(n *big.Int) poseidon.Element { return new(fr.Element).SetBigInt(n).Bytes() }

func decodeNumber(text string) (number []byte, ok bool) {
	digits := strings.TrimPrefix(strings.ToLower(text), "0x")
	if len(digits)%2 == 1 {
		digits = "0" + digits
	}
	number, err := hex.DecodeString(digits)
	return number, err == nil && len(number) > 0
}

// appendNumber appends a big-endian number of one byte or more as unpadded 0x hex.
func appendNumber(dst, number []byte) []byte {
	var buffer [64]byte
	digits := hex.AppendEncode(buffer[:0], number)
	zeros := len(digits) - max(1, len(bytes.TrimLeft(digits, "0")))
	return append(append(dst, "0x"...), digits[zeros:]...)
}
