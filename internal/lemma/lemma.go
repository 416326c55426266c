// Package lemma speaks the two document routes of Lemma's HTTP API. A Client
// makes one attempt a call; package registry adds pacing and retries.
package lemma

import (
	"errors"
	"fmt"
	"time"

	"trailctl/commit"
	"trailctl/seal"
)

// Hosted is the base URL of Lemma's own service.
const Hosted = "https://workers.lemma.workers.dev"

// DocumentsPath is the route that takes documents. A docHash after it finds one.
const DocumentsPath = "/v1/documents"

// KeyHeader carries the API key.
const KeyHeader = "x-api-key"

// ErrNotFound means that the registry itself said that it has no such document.
var ErrNotFound = errors.New("the registry has no such document")

// A Document is all that the registry is told of a call or a checkpoint.
type Document struct {
	DocHash   seal.DocHash
	CID       string
	Root      commit.Hash
	Issuer    string
	Subject   string
	Signature string // the issuer's, or empty
	ChainID   int64  // asks for anchoring on that chain, unless zero
}

// The values of Entry.Status.
const (
	Registered = "registered" // off chain
	Pending    = "pending"    // a chain write is intended
	Anchored   = "anchored"   // confirmed by a transaction
)

// An Entry is what the registry holds for a docHash.
type Entry struct {
	DocHash      seal.DocHash
	Root         commit.Hash
	Status       string // never Anchored without a TxHash
	RegisteredAt time.Time
	Issuer       string
	Subject      string
	ChainID      int64
	TxHash       string
}

// A Registration is the body of POST /v1/documents.
type Registration struct {
	Schema      string      `json:"schema"`
	DocHash     string      `json:"docHash"`
	CID         string      `json:"cid"`
	Issuer      string      `json:"issuerId"`
	Subject     string      `json:"subjectId"`
	Commitments Commitments `json:"commitments"`
	Revocation  Revocation  `json:"revocation"`
	Signature   Signature   `json:"signature,omitzero"`
	ChainID     int64       `json:"chainId,omitzero"`
}

// Commitments is a part of a Registration.
type Commitments struct {
	Scheme     string   `json:"scheme"`
	Root       string   `json:"root"`
	Leaves     []string `json:"leaves"`
	Randomness string   `json:"randomness"`
}

// Revocation is a part of a Registration.
type Revocation struct {
	Scheme string `json:"scheme"`
	Root   string `json:"root"`
}

// Signature is a part of a Registration.
type Signature struct {
	Format  string `json:"format"`
	Payload string `json:"payload"`
	Issuer  string `json:"issuerId"`
}

// Registration returns the request for d. The root stands in for the leaves and
// zero for the randomness: the real ones would give away every guessable field.
func (d Document) Registration() Registration {
	root := d.Root.String()
	r := Registration{
		Schema:      "passthrough-v1",
		DocHash:     d.DocHash.String(),
		CID:         d.CID,
		Issuer:      d.Issuer,
		Subject:     d.Subject,
		Commitments: Commitments{Scheme: "poseidon", Root: root, Leaves: []string{root}, Randomness: "0x0"},
		Revocation:  Revocation{Scheme: "none", Root: "0x0000000000000000000000000000000000000000000000000000000000000000"},
		ChainID:     d.ChainID,
	}
	if d.Signature != "" {
		r.Signature = Signature{Format: "opaque", Payload: d.Signature, Issuer: d.Issuer}
	}
	return r
}

// An Acknowledgement is the reply to a Registration.
type Acknowledgement struct {
	Status  string `json:"status"`
	DocHash string `json:"docHash"`
}

// A Listing is the reply to GET /v1/documents/{docHash}.
type Listing struct {
	DocHash      string    `json:"docHash"`
	Schema       string    `json:"schemaId"`
	Issuer       string    `json:"issuerId"`
	Subject      string    `json:"subjectId"`
	Root         string    `json:"commitmentRoot"`
	Status       string    `json:"status"`
	ChainID      int64     `json:"chainId,omitzero"`
	TxHash       string    `json:"onchainTxHash,omitzero"`
	RegisteredAt time.Time `json:"registeredAt"`
}

// Entry checks that l is a complete answer about docHash, and converts it.
func (l Listing) Entry(docHash seal.DocHash) (Entry, error) {
	if !isDocHash(l.DocHash, docHash) {
		return Entry{}, fmt.Errorf("the reply is not about document %s", docHash)
	}
	root, err := commit.ParseHash(l.Root)
	if err != nil {
		return Entry{}, errors.New("the reply has no valid commitmentRoot")
	}
	if l.RegisteredAt.IsZero() {
		return Entry{}, errors.New("the reply has no registeredAt")
	}
	switch l.Status {
	case Registered, Pending:
	case Anchored:
		if l.TxHash == "" {
			l.Status = Pending
		}
	default:
		return Entry{}, errors.New("the reply has no known status")
	}
	return Entry{
		DocHash: docHash, Root: root, Status: l.Status, RegisteredAt: l.RegisteredAt.UTC(),
		Issuer: l.Issuer, Subject: l.Subject, ChainID: l.ChainID, TxHash: l.TxHash,
	}, nil
}

func isDocHash(text string, docHash seal.DocHash) bool {
	named, err := seal.ParseDocHash(text)
	return err == nil && named == docHash
}
