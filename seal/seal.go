// Package seal encrypts documents to a holder's secp256k1 key, in the format of
// Lemma's SDK, and signs messages as an Ethereum wallet does. It does no I/O.
//
// Whoever has the holder's [PublicKey] makes a [Sealer] and seals any number of
// documents. The holder reads them with an [Opener]. A sealed document is
//
//	compressed ephemeral key (33) ‖ nonce (12) ‖ AES-256-GCM ciphertext ‖ tag (16)
//
// under the key HKDF-SHA256(x of the ECDH point, info "lemma-doc-encrypt").
// [HashDocument] and [CID] give the names by which a registry knows it.
package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
)

// Overhead is how many bytes longer a sealed document is than its plaintext.
const Overhead = compressedSize + 12 + 16

// ErrWrongKey means that none of an Opener's keys opens a document. A document
// that was altered after sealing looks the same.
var ErrWrongKey = errors.New("the sealed document is for another key, or was altered")

// A Sealer seals documents under one ephemeral key, each with a random nonce.
// The documents show that they share that key. One Sealer may seal up to 2^32
// of them, and is safe for concurrent use.
type Sealer struct {
	ephemeral [compressedSize]byte
	aead      cipher.AEAD
}

// NewSealer draws an ephemeral key, at the cost of two curve multiplications.
func NewSealer(to PublicKey) (*Sealer, error) {
	if to.IsZero() {
		return nil, errors.New("no public key to seal to")
	}
	ephemeral, err := GenerateKey()
	if err != nil {
		return nil, err
	}
	aead, err := sharedCipher(ephemeral, to)
	if err != nil {
		return nil, err
	}
	return &Sealer{ephemeral.public.compressed(), aead}, nil
}

// Seal appends the sealed form of plaintext to dst. The two must not overlap.
func (s *Sealer) Seal(dst, plaintext []byte) []byte {
	dst = append(slices.Grow(dst, Overhead+len(plaintext)), s.ephemeral[:]...)
	return s.aead.Seal(dst, nil, plaintext, nil)
}

// An Opener opens documents that were sealed to any of its keys. It remembers
// the last ephemeral key, so consecutive documents of one Sealer cost one ECDH
// for each key tried. It is not safe for concurrent use.
type Opener struct {
	keys      []PrivateKey
	ephemeral PublicKey
	ciphers   []cipher.AEAD // of ephemeral with keys[:len(ciphers)]
}

// NewOpener returns an Opener that tries keys in turn.
func NewOpener(keys ...PrivateKey) *Opener {
	return &Opener{keys: slices.Clone(keys)}
}

// Open returns a document's plaintext. The error is [ErrWrongKey] if the
// document is well formed and no key opens it.
func (o *Opener) Open(document []byte) ([]byte, error) {
	if len(document) < Overhead {
		return nil, fmt.Errorf("a sealed document has at least %d bytes, not %d", Overhead, len(document))
	}
	header, body := [compressedSize]byte(document), document[compressedSize:]
	if o.ephemeral.IsZero() || header != o.ephemeral.compressed() {
		ephemeral, err := decodePublicKey(header[:])
		if err != nil {
			return nil, fmt.Errorf("the sealed document's ephemeral key is %w", err)
		}
		o.ephemeral, o.ciphers = ephemeral, o.ciphers[:0]
	}
	for i, key := range o.keys {
		if i == len(o.ciphers) {
			aead, err := sharedCipher(key, o.ephemeral)
			if err != nil {
				return nil, err
			}
			o.ciphers = append(o.ciphers, aead)
		}
		if plaintext, err := o.ciphers[i].Open(nil, nil, body, nil); err == nil {
			return plaintext, nil
		}
	}
	return nil, ErrWrongKey
}

// sharedCipher returns an AEAD that draws its own nonce and puts it first.
func sharedCipher(ours PrivateKey, theirs PublicKey) (cipher.AEAD, error) {
	secret, err := ours.sharedSecret(theirs)
	if err != nil {
		return nil, err
	}
	key, err := hkdf.Key(sha256.New, secret, nil, "lemma-doc-encrypt", 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}
