// Package trail defines what a trail stores and registers: entries, manifests,
// checkpoints and receipts, and the hashes that tie them together. It does no I/O.
package trail

import (
	"crypto/rand"
	"encoding/hex"
	"encoding/json/v2"
	"fmt"
	"strings"

	"trailctl/commit"
	"trailctl/internal/event"
	"trailctl/seal"
)

// Format is the version in which new runs are stored. What differs in format 1 is in format1.go.
const Format = 2

// An ID names a trail: 32 lower-case hex digits.
type ID string

// NewID draws a random ID.
func NewID() ID {
	var id [16]byte
	rand.Read(id[:])
	return ID(hex.EncodeToString(id[:]))
}

// ParseID reads an ID in either letter case.
func ParseID(text string) (ID, error) {
	id, err := hex.DecodeString(strings.TrimSpace(text))
	if err != nil || len(id) != 16 {
		return "", fmt.Errorf("%.80q is not a trail id, which is the 32 hex digits that init printed", text)
	}
	return ID(hex.EncodeToString(id)), nil
}

// UnmarshalText is ParseID.
func (id *ID) UnmarshalText(text []byte) (err error) {
	*id, err = ParseID(string(text))
	return err
}

// Locate returns where checkpoint n is registered. Anyone can work it out, and
// so can ask for a checkpoint that a vault no longer shows.
func (id ID) Locate(n int) (docHash seal.DocHash, cid string) {
	label := fmt.Appendf(nil, "trailctl/checkpoint/%s/%d", id, n)
	return seal.HashDocument(label), seal.CID(label)
}

// Bisect returns the last checkpoint from 1 to limit that passes a test, or 0. All before
// it must pass too. It tries limit first, which is the usual answer.
func Bisect(limit int, passes func(number int) (bool, error)) (int, error) {
	passed, failed := 0, limit+1
	for number := limit; number > passed; number = (passed + failed) / 2 {
		switch ok, err := passes(number); {
		case err != nil:
			return 0, err
		case ok:
			passed = number
		default:
			failed = number
		}
	}
	return passed, nil
}

// A Statement is the document that a checkpoint commits to.
type Statement struct {
	Format       int          `json:"format"`
	Trail        ID           `json:"trail"`
	Number       int          `json:"number"`   // from 1
	Previous     *commit.Hash `json:"previous"` // the root of the checkpoint before
	Count        int64        `json:"count"`
	CallsRoot    event.Hash   `json:"callsRoot"`
	ManifestHash event.Hash   `json:"manifestHash"`

	// The span of the earlier runs' entries, in Unix milliseconds. With it a
	// receipt shows, without the vault, whether its call came late.
	EarlierFrom *int64 `json:"earlierFrom"`
	EarlierTo   *int64 `json:"earlierTo"`

	*Further `json:",embed"` // nil in format 1
}

// Further holds the members that format 2 added to a statement.
type Further struct {
	EventCount   int64       `json:"eventCount"`
	EventsRoot   event.Hash  `json:"eventsRoot"`
	VersionCount int64       `json:"versionCount"`
	VersionsRoot event.Hash  `json:"versionsRoot"`
	Order        *event.Hash `json:"order"` // the latest order; null while the trail has none

	OutlineHash event.Hash `json:"outlineHash"` // of the run's Outline
}

// WellFormed reports whether the statement has the members of a known format.
func (s Statement) WellFormed() bool {
	return s.Format == Format && s.Further != nil || s.Format == format1 && s.Further == nil
}

// List returns how many entries of a kind the run has, and the root of their tree.
func (s Statement) List(kind event.Kind) (count int64, root event.Hash) {
	switch {
	case kind == event.Call:
		return s.Count, s.CallsRoot
	case s.Further == nil:
		return 0, NewTree(nil).Root()
	case kind == event.Other:
		return s.EventCount, s.EventsRoot
	}
	return s.VersionCount, s.VersionsRoot
}

// LatestOrder returns the hash of the trail's latest order, or zero.
func (s Statement) LatestOrder() event.Hash {
	if s.Further == nil || s.Order == nil {
		return event.Hash{}
	}
	return *s.Order
}

// Earlier returns the span of the earlier runs' entries.
func (s Statement) Earlier() event.Span {
	if s.EarlierFrom == nil || s.EarlierTo == nil {
		return event.Span{}
	}
	return event.Span{From: event.At(*s.EarlierFrom), To: event.At(*s.EarlierTo)}
}

// SetEarlier is the inverse of Earlier.
func (s *Statement) SetEarlier(span event.Span) {
	if !span.IsZero() {
		s.EarlierFrom, s.EarlierTo = &span.From.Millis, &span.To.Millis
	}
}

// A Checkpoint vouches for every entry of a run, and for the run before.
type Checkpoint struct {
	Statement  Statement         `json:"statement"`
	Randomness commit.Randomness `json:"randomness"`
	Root       commit.Hash       `json:"root"`
	Signature  *seal.Signature   `json:"signature,omitempty"`
}

// NewCheckpoint commits to a statement, and signs it if there is an issuer key.
func NewCheckpoint(statement Statement, issuer *seal.PrivateKey) (Checkpoint, error) {
	c := Checkpoint{Statement: statement, Randomness: commit.NewRandomness()}
	roots, err := Recompute(c)
	if err != nil {
		return c, err
	}
	c.Root = roots[0]
	if issuer != nil {
		signature, err := issuer.Sign(c.message())
		if err != nil {
			return c, err
		}
		c.Signature = &signature
	}
	return c, nil
}

// Recompute returns the root of each checkpoint's statement and randomness.
func Recompute(checkpoints ...Checkpoint) ([]commit.Hash, error) {
	docs := make([]commit.Document, len(checkpoints))
	for i, c := range checkpoints {
		text, err := json.Marshal(c.Statement)
		if err != nil {
			return nil, err
		}
		docs[i] = commit.Document{JSON: text, Randomness: c.Randomness}
	}
	return commit.Roots(docs)
}

// Signer returns the address that signed c, or zero if none did.
func (c Checkpoint) Signer() seal.Address {
	if c.Signature == nil {
		return seal.Address{}
	}
	address, err := c.Signature.Signer(c.message())
	if err != nil {
		return seal.Address{}
	}
	return address
}

func (c Checkpoint) message() []byte {
	return fmt.Appendf(nil, "trailctl checkpoint %s %d %s", c.Statement.Trail, c.Statement.Number, c.Root)
}
