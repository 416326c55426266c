package seal

import (
	"crypto/sha256"
	"crypto/sha3"
	"encoding/base32"
	"encoding/hex"
)

// A DocHash is the SHA3-256 of a sealed document. It differs at every sealing,
// so it finds a document and says nothing of its content.
type DocHash [32]byte

// HashDocument returns a document's docHash.
func HashDocument(document []byte) DocHash { return sha3.Sum256(document) }

// ParseDocHash reads 64 hex digits, with or without 0x.
func ParseDocHash(text string) (DocHash, error) {
	var h DocHash
	err := decodeFixed(h[:], text, "a docHash")
	return h, err
}

// String returns 0x and 64 hex digits.
func (h DocHash) String() string { return "0x" + hex.EncodeToString(h[:]) }

// MarshalText returns the text of String.
func (h DocHash) MarshalText() ([]byte, error) { return []byte(h.String()), nil }

// UnmarshalText reads what ParseDocHash does.
func (h *DocHash) UnmarshalText(text []byte) (err error) {
	*h, err = ParseDocHash(string(text))
	return err
}

var lowerBase32 = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)

// CID returns a document's IPFS name: CIDv1, raw codec, SHA-256, base32.
func CID(document []byte) string {
	const version, rawCodec, sha256Code = 0x01, 0x55, 0x12
	digest := sha256.Sum256(document)
	return "b" + lowerBase32.EncodeToString(append([]byte{version, rawCodec, sha256Code, sha256.Size}, digest[:]...))
}
