package splunk

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"strings"
)

// Trust says which certificate to accept. The zero Trust goes by the system's authorities.
type Trust struct {
	Roots  *x509.CertPool // in place of the system's
	Pinned Fingerprint    // this certificate and no other, whatever its names and dates
}

// A Fingerprint is the SHA-256 of a certificate.
type Fingerprint [sha256.Size]byte

func (f Fingerprint) String() string { return hex.EncodeToString(f[:]) }

// ParseFingerprint reads hex, with or without the colons that OpenSSL prints.
func ParseFingerprint(text string) (Fingerprint, error) {
	sum, err := hex.DecodeString(strings.ReplaceAll(text, ":", ""))
	if err != nil || len(sum) != sha256.Size || Fingerprint(sum) == (Fingerprint{}) {
		return Fingerprint{}, fmt.Errorf("%q is not the SHA-256 of a certificate, which is 64 hex digits", text)
	}
	return Fingerprint(sum), nil
}

// ReadRoots reads the certificates in a PEM file.
func ReadRoots(path string) (*x509.CertPool, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return roots, nil
}

func (t Trust) config() *tls.Config {
	if t.Pinned == (Fingerprint{}) {
		return &tls.Config{RootCAs: t.Roots}
	}
	// The pin replaces the check of the chain. The handshake still proves that the server has the certificate's key.
	return &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(state tls.ConnectionState) error {
		if found := Fingerprint(sha256.Sum256(state.PeerCertificates[0].Raw)); found != t.Pinned {
			return pinError{found}
		}
		return nil
	}}
}

type pinError struct{ found Fingerprint }

func (e pinError) Error() string {
	return fmt.Sprintf("its certificate is not the pinned one, and has the fingerprint %s; "+
		"change --splunk-fingerprint only if Splunk's administrator confirms that", e.found)
}

// certificateError explains a refused certificate. It returns nil for any other error.
func certificateError(err error) error {
	if mismatch, ok := errors.AsType[pinError](err); ok {
		return mismatch
	}
	failure, ok := errors.AsType[*tls.CertificateVerificationError](err)
	if !ok || len(failure.UnverifiedCertificates) == 0 {
		return nil
	}
	return fmt.Errorf("its certificate is not trusted (%.300s); name its authority with --ca-cert FILE or, "+
		"once Splunk's administrator confirms the fingerprint, pin it with --splunk-fingerprint %s",
		failure.Err.Error(), Fingerprint(sha256.Sum256(failure.UnverifiedCertificates[0].Raw)))
}
