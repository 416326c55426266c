// Package audit checks a vault against the registry: its chain of checkpoints
// with [CheckChain], and the entries of a block with [Inspect]. It says what it
// finds as values, and gives no verdict.
package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"trailctl/commit"
	"trailctl/internal/event"
	"trailctl/internal/lemma"
	"trailctl/internal/registry"
	"trailctl/internal/trail"
	"trailctl/seal"
)

// LookupsInFlight keeps a distant registry as busy as the rate allows.
const LookupsInFlight = 32

// A RegistryView puts questions to the registry, and weighs the answers by what the auditor vouches for.
type RegistryView struct {
	Address  string
	Registry registry.Registry

	Trail   trail.ID  // if it is pinned
	Before  time.Time // what was registered from then on can accuse, but not vouch
	Signers []seal.Address
	MaxLag  time.Duration
	Cache   *Cache // or nil
}

// A State is what the registry makes of a checkpoint, or of a document.
type State uint8

// The states.
const (
	Confirmed    State = iota // the registry has this root
	Contradicted              // it has another, or the checkpoint is damaged, unsigned or of another trail
	Unregistered              // it says that it has no such document
	Unanswered                // it could not be asked
)

// A Registration is the registry's word on a checkpoint, or on a document.
type Registration struct {
	State State
	Note  string // why it is not Confirmed
	Later bool   // it was registered from Before on

	Entry   lemma.Entry
	URL     string
	Number  int        // of the checkpoint
	Earlier event.Span // that the runs before it cover
}

// Vouches reports whether the registration is one to trust.
func (r *Registration) Vouches() bool { return r.State == Confirmed && !r.Later }

// Ask looks up a document, which should have the given root.
func (v *RegistryView) Ask(ctx context.Context, what string, docHash seal.DocHash, root commit.Hash) Registration {
	entry, err := v.Registry.Lookup(ctx, docHash)
	r := Registration{Entry: entry, URL: registry.DocumentURL(v.Address, docHash)}
	switch {
	case errors.Is(err, lemma.ErrNotFound):
		r.State, r.Note = Unregistered, what+" is not registered"
	case err != nil:
		r.State, r.Note = Unanswered, fmt.Sprintf("the registry could not be asked for %s: %v", what, err)
	case entry.Root != root:
		r.State, r.Note = Contradicted, fmt.Sprintf("the registry has another root for %s", what)
	}
	r.Later = err == nil && v.isLater(entry.RegisteredAt)
	return r
}

func (v *RegistryView) isLater(registered time.Time) bool {
	return !v.Before.IsZero() && !registered.Before(v.Before)
}

// Checkpoint looks up checkpoint n of a trail. Its fault, if any, is what is known to be wrong with it.
func (v *RegistryView) Checkpoint(ctx context.Context, id trail.ID, n int, c *trail.Checkpoint, fault error) Registration {
	if v.Trail != "" && id != v.Trail {
		return Registration{State: Contradicted, Number: n, Note: v.otherTrail(id)}
	}
	docHash, _ := id.Locate(n)
	return v.withCheckpoint(v.Ask(ctx, fmt.Sprintf("checkpoint %d", n), docHash, c.Root), n, c, fault)
}

// withCheckpoint completes a registration from its checkpoint, and marks it Contradicted if that is faulty or wrongly signed.
func (v *RegistryView) withCheckpoint(r Registration, n int, c *trail.Checkpoint, fault error) Registration {
	r.Number, r.Earlier = n, c.Statement.Earlier()
	switch {
	case fault != nil:
		r.State, r.Note = Contradicted, fault.Error()
	case r.State != Contradicted && len(v.Signers) > 0 && !slices.Contains(v.Signers, c.Signer()):
		r.State, r.Note = Contradicted, fmt.Sprintf("checkpoint %d is not signed by %s", n, v.SignerNames())
	}
	return r
}

func (v *RegistryView) otherTrail(id trail.ID) string {
	return fmt.Sprintf("this is trail %s, not the pinned trail %s", id, v.Trail)
}

// SignerNames lists the Signers in words.
func (v *RegistryView) SignerNames() string {
	var names []string
	for _, signer := range v.Signers {
		names = append(names, signer.String())
	}
	return strings.Join(names, " or ")
}

// IsLate reports whether an entry of time t was registered long after it, among entries that earlier runs covered.
func (v *RegistryView) IsLate(r *Registration, t event.Time) bool {
	return r.State == Confirmed && v.Before.IsZero() && r.Earlier.Surrounds(t) && r.Entry.RegisteredAt.Sub(t.UTC()) > v.MaxLag
}

// Precedes reports whether t is no later than the second in which something was registered.
func Precedes(t event.Time, registered time.Time) bool {
	return t.Valid && t.UTC().Before(registered.Truncate(time.Second).Add(time.Second))
}
