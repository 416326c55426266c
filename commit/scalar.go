package commit

import (
	"bytes"
	"encoding/json/jsontext"
	"math/big"

	"trailctl/commit/poseidon"
)

// A scalar is a leaf's value as commitDeep hashes it: an integer as itself, and
// anything else as text after a tag for its type.
type scalar struct {
	tagged  []byte // empty for an integer
	integer float64
}

// set reads the JSON text of a string, a number, a boolean or null.
func (s *scalar) set(text []byte) {
	s.tagged = s.tagged[:0]
	switch {
	case text[0] == '"' && bytes.IndexByte(text, '\\') < 0:
		s.tagged = append(append(s.tagged, "s:"...), text[1:len(text)-1]...)
	case text[0] == '"':
		// The only error is a lone surrogate, which becomes U+FFFD as in the SDK.
		s.tagged, _ = jsontext.AppendUnquote(append(s.tagged, "s:"...), text)
	case text[0] == 'n':
		s.tagged = append(s.tagged, "z:null"...)
	case !isNumber(text):
		s.tagged = append(append(s.tagged, "b:"...), text...)
	default:
		if n := parseNumber(text); isInteger(n) {
			s.integer = n
		} else {
			s.tagged = appendNumberString(append(s.tagged, "f:"...), n)
		}
	}
}

func (s *scalar) isInteger() bool { return len(s.tagged) == 0 }

func (s *scalar) bigInteger() *big.Int {
	n, _ := big.NewFloat(s.integer).Int(nil)
	return n
}

func (s *scalar) element(last *lastHash) poseidon.Element {
	if s.isInteger() {
		return reduce(s.bigInteger())
	}
	return last.hash(s.tagged)
}
