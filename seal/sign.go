package seal

import (
	"encoding/hex"
	"errors"
	"fmt"
	"math/big"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
)

// An Address is the Ethereum address of a key, and names a signer.
type Address [20]byte

// ParseAddress reads 40 hex digits, with or without 0x. Digits in mixed case
// must carry the EIP-55 checksum.
func ParseAddress(text string) (Address, error) {
	var a Address
	if err := decodeFixed(a[:], text, "an address"); err != nil {
		return Address{}, err
	}
	digits := hexDigits(text)
	if digits != strings.ToLower(digits) && digits != strings.ToUpper(digits) && "0x"+digits != a.String() {
		return Address{}, fmt.Errorf("address 0x%s fails its EIP-55 checksum; look for a typing error", digits)
	}
	return a, nil
}

// Address returns the address that k's signatures recover to.
func (k PrivateKey) Address() Address { return k.public.Address() }

// Address returns k's address, which is zero for no key.
func (k PublicKey) Address() Address {
	if k.IsZero() {
		return Address{}
	}
	return Address(crypto.Keccak256(k.x[:], k.y[:])[12:])
}

// IsZero reports whether a stands for no signer.
func (a Address) IsZero() bool { return a == Address{} }

// String returns 0x and 40 hex digits in EIP-55's mixed case.
func (a Address) String() string { return common.Address(a).Hex() }

// MarshalText returns the text of String.
func (a Address) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText reads what ParseAddress does.
func (a *Address) UnmarshalText(text []byte) (err error) {
	*a, err = ParseAddress(string(text))
	return err
}

// A Signature is r ‖ s ‖ v, with s in the lower half and v 27 or 28.
type Signature [65]byte

const recoveryOffset = 27

// Sign signs message as EIP-191's personal_sign does.
func (k PrivateKey) Sign(message []byte) (Signature, error) {
	key, err := crypto.ToECDSA(k.bytes())
	if err != nil {
		return Signature{}, errNoPrivateKey
	}
	signature, err := crypto.Sign(personalHash(message), key)
	if err != nil {
		return Signature{}, err
	}
	signature[64] += recoveryOffset
	return Signature(signature), nil
}

// Signer returns the address whose key made s, if s is over message. Over any
// other message it returns an unrelated address: compare it with the one expected.
func (s Signature) Signer(message []byte) (Address, error) {
	s[64] -= recoveryOffset
	if !crypto.ValidateSignatureValues(s[64], new(big.Int).SetBytes(s[:32]), new(big.Int).SetBytes(s[32:64]), true) {
		return Address{}, errors.New("the signature is malformed")
	}
	key, err := crypto.SigToPub(personalHash(message), s[:])
	if err != nil {
		return Address{}, errors.New("the signature belongs to no key")
	}
	return newPublicKey(key).Address(), nil
}

// IsZero reports whether s stands for no signature.
func (s Signature) IsZero() bool { return s == Signature{} }

// String returns 0x and 130 hex digits.
func (s Signature) String() string { return "0x" + hex.EncodeToString(s[:]) }

// MarshalText returns the text of String.
func (s Signature) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads 130 hex digits, with or without 0x.
func (s *Signature) UnmarshalText(text []byte) error {
	return decodeFixed(s[:], string(text), "a signature")
}

func personalHash(message []byte) []byte {
	return crypto.Keccak256(fmt.Appendf(nil, "\x19Ethereum Signed Message:\n%d", len(message)), message)
}
