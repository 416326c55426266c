package seal

import (
	"crypto/ecdsa"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"math/big"
	"strings"

	"github.com/ethereum/go-ethereum/crypto"
)

const (
	secretSize       = 32
	compressedSize   = 33
	uncompressedSize = 65
)

var errNoPrivateKey = errors.New("the private key is empty")

// A PrivateKey opens documents and signs messages. Only Hex shows its secret.
// To compare two keys, compare their public keys.
type PrivateKey struct {
	// fmt prints a *string as an address under every verb, even from inside an
	// unexported field, where it would not call String.
	secret *string
	public PublicKey
}

// GenerateKey draws a new key.
func GenerateKey() (PrivateKey, error) {
	var secret [secretSize]byte
	if _, err := rand.Read(secret[:]); err != nil {
		return PrivateKey{}, err
	}
	return newPrivateKey(secret[:]) // out of range once in 2^128
}

// ParsePrivateKey reads 64 hex digits. It allows 0x, a byte order mark and
// surrounding space. Its errors never quote text.
func ParsePrivateKey(text string) (PrivateKey, error) {
	secret, ok := decodeHex(text)
	switch {
	case ok && len(secret) == secretSize:
		return newPrivateKey(secret)
	case ok && (len(secret) == compressedSize || len(secret) == uncompressedSize):
		return PrivateKey{}, errors.New("a private key is 64 hex digits; this has the length of a public key")
	}
	return PrivateKey{}, errors.New("a private key is 64 hex digits")
}

func newPrivateKey(secret []byte) (PrivateKey, error) {
	key, err := crypto.ToECDSA(secret)
	if err != nil {
		return PrivateKey{}, errors.New("the private key is out of range for secp256k1")
	}
	return PrivateKey{new(string(secret)), newPublicKey(&key.PublicKey)}, nil
}

// Public returns the key that others seal to.
func (k PrivateKey) Public() PublicKey { return k.public }

// Hex returns the secret as 64 hex digits.
func (k PrivateKey) Hex() string { return hex.EncodeToString(k.bytes()) }

// String names the key by its public half.
func (k PrivateKey) String() string { return "private key of " + k.public.String() }

func (k PrivateKey) bytes() []byte {
	if k.secret == nil {
		return nil
	}
	return []byte(*k.secret)
}

// sharedSecret returns the x of the ECDH point. Every PublicKey but the zero
// one was found on the curve when it was made.
func (k PrivateKey) sharedSecret(with PublicKey) ([]byte, error) {
	if k.secret == nil {
		return nil, errNoPrivateKey
	}
	x, y := new(big.Int).SetBytes(with.x[:]), new(big.Int).SetBytes(with.y[:])
	x, _ = crypto.S256().ScalarMult(x, y, k.bytes())
	return x.FillBytes(make([]byte, 32)), nil
}

// A PublicKey is a point of secp256k1. Keys compare with ==.
// The zero value stands for no key, and its text is empty.
type PublicKey struct{ x, y [32]byte }

// ParsePublicKey reads a compressed or uncompressed key in hex. It allows 0x, a
// byte order mark and surrounding space. Its errors never quote text, which may
// be a private key given by mistake.
func ParsePublicKey(text string) (PublicKey, error) {
	encoded, ok := decodeHex(text)
	switch {
	case ok && len(encoded) == secretSize:
		return PublicKey{}, errors.New("a public key is 66 or 130 hex digits; this has 64, like a private key")
	case !ok || len(encoded) != compressedSize && len(encoded) != uncompressedSize:
		return PublicKey{}, errors.New("a public key is 66 or 130 hex digits")
	}
	key, err := decodePublicKey(encoded)
	if err != nil {
		return PublicKey{}, fmt.Errorf("the public key is %w", err)
	}
	return key, nil
}

func decodePublicKey(encoded []byte) (PublicKey, error) {
	decode := crypto.UnmarshalPubkey
	if len(encoded) == compressedSize {
		decode = crypto.DecompressPubkey
	}
	key, err := decode(encoded)
	if err != nil {
		return PublicKey{}, errors.New("not a point of secp256k1")
	}
	return newPublicKey(key), nil
}

func newPublicKey(key *ecdsa.PublicKey) PublicKey {
	encoded := crypto.FromECDSAPub(key)
	return PublicKey{x: [32]byte(encoded[1:]), y: [32]byte(encoded[33:])}
}

// IsZero reports whether k stands for no key.
func (k PublicKey) IsZero() bool { return k == PublicKey{} }

// String returns the compressed key as 66 hex digits, as the SDK writes it.
func (k PublicKey) String() string {
	if k.IsZero() {
		return ""
	}
	encoded := k.compressed()
	return hex.EncodeToString(encoded[:])
}

// MarshalText returns the text of String.
func (k PublicKey) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText reads what ParsePublicKey does, and empty text as no key.
func (k *PublicKey) UnmarshalText(text []byte) (err error) {
	*k = PublicKey{}
	if len(text) > 0 {
		*k, err = ParsePublicKey(string(text))
	}
	return err
}

// compressed returns the SEC 1 form: the parity of y, then x.
func (k PublicKey) compressed() (encoded [compressedSize]byte) {
	encoded[0] = 2 + k.y[31]&1
	copy(encoded[1:], k.x[:])
	return encoded
}

// hexDigits strips what people and editors put around hex.
func hexDigits(text string) string {
	text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	if strings.HasPrefix(text, "0x") || strings.HasPrefix(text, "0X") {
		return text[2:]
	}
	return text
}

// decodeHex drops the decoder's error, which quotes the input.
func decodeHex(text string) (decoded []byte, ok bool) {
	decoded, err := hex.DecodeString(hexDigits(text))
	return decoded, err == nil
}

// decodeFixed fills dst from hex of exactly its length, or leaves it alone.
func decodeFixed(dst []byte, text, what string) error {
	decoded, ok := decodeHex(text)
	if !ok || len(decoded) != len(dst) {
		return fmt.Errorf("%s is 0x and %d hex digits", what, 2*len(dst))
	}
	copy(dst, decoded)
	return nil
}
