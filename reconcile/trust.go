package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"trailctl/commit"
	"trailctl/ingest"
	"trailctl/internal/lemma"
	"trailctl/internal/registry"
	"trailctl/internal/trail"
	"trailctl/seal"
)

// DefaultMaxLag is the MaxLag of a Trust that sets none.
const DefaultMaxLag = 48 * time.Hour

// Trust is what the auditor vouches for. Nothing else is believed but the registry.
type Trust struct {
	Registry string         // a URL or a file; Lemma's by default
	Trail    string         // pins the trail
	Before   time.Time      // disregards whatever was registered from then on
	Signers  []seal.Address // one of them must have signed each checkpoint
	MaxLag   time.Duration  // how long after a call its registration may come
	Rate     float64        // look-ups a second; 20 by default
}

// lookupsInFlight keeps a distant registry as busy as the rate allows.
const lookupsInFlight = 32

// A witness puts questions to the registry, and weighs the answers as a Trust says.
type witness struct {
	Trust
	pinned   trail.ID
	registry registry.Registry
}

func newWitness(trust Trust) (*witness, error) {
	trust.Registry, trust.MaxLag = cmp.Or(trust.Registry, lemma.Hosted), cmp.Or(trust.MaxLag, DefaultMaxLag)
	w := &witness{Trust: trust}
	var err error
	if trust.Trail != "" {
		if w.pinned, err = trail.ParseID(trust.Trail); err != nil {
			return nil, fmt.Errorf("--trail: %w", err)
		}
	}
	w.registry, err = registry.Open(trust.Registry, registry.Options{Rate: trust.Rate})
	return w, err
}

func (w *witness) disregards(entry lemma.Entry) bool {
	return !w.Before.IsZero() && !entry.RegisteredAt.Before(w.Before)
}

// A standing is what the registry makes of one checkpoint, or of one document.
type standing struct {
	verdict Verdict // Intact, Corrupt or Unverified
	note    string

	disregarded  bool // it was registered from Trust.Before on
	unregistered bool // the registry says that it has no such document

	entry   lemma.Entry
	url     string
	number  int
	earlier trail.Span
}

func (s *standing) vouched() bool { return s.verdict == Intact && !s.disregarded }

// ask looks up a document, which should have the given root.
func (w *witness) ask(ctx context.Context, what string, docHash seal.DocHash, root commit.Hash) standing {
	entry, err := w.registry.Lookup(ctx, docHash)
	s := standing{verdict: Intact, entry: entry, url: registry.DocumentURL(w.Registry, docHash)}
	switch {
	case errors.Is(err, lemma.ErrNotFound):
		s.verdict, s.note, s.unregistered = Unverified, what+" is not registered", true
	case err != nil:
		s.verdict, s.note = Unverified, fmt.Sprintf("the registry could not be asked for %s: %v", what, err)
	case entry.Root != root:
		s.verdict, s.note = Corrupt, fmt.Sprintf("the registry has another root for %s", what)
	}
	s.disregarded = err == nil && w.disregards(entry)
	return s
}

// checkpoint judges checkpoint n of a trail. Its fault, if any, is what is known to be wrong with it.
func (w *witness) checkpoint(ctx context.Context, id trail.ID, n int, c *trail.Checkpoint, fault error) standing {
	what := fmt.Sprintf("checkpoint %d", n)
	if w.pinned != "" && id != w.pinned {
		return standing{verdict: Corrupt, number: n, note: w.otherTrail(id)}
	}
	docHash, _ := id.Locate(n)
	s := w.ask(ctx, what, docHash, c.Root)
	s.number, s.earlier = n, c.Statement.Earlier()
	switch {
	case fault != nil:
		s.verdict, s.note = Corrupt, fault.Error()
	case s.verdict != Corrupt && len(w.Signers) > 0 && !slices.Contains(w.Signers, c.Signer()):
		s.verdict, s.note = Corrupt, what+" is not signed by "+w.signers()
	}
	return s
}

func (w *witness) otherTrail(id trail.ID) string {
	return fmt.Sprintf("this is trail %s, not the pinned trail %s", id, w.pinned)
}

func (w *witness) signers() string {
	var names []string
	for _, signer := range w.Signers {
		names = append(names, signer.String())
	}
	return strings.Join(names, " or ")
}

// unchanged judges a call, made at t, that is just as its checkpoint has it.
func (w *witness) unchanged(s *standing, t ingest.Time) (Verdict, string) {
	if s.verdict == Intact && w.Before.IsZero() && s.earlier.Surrounds(t) && s.entry.RegisteredAt.Sub(t.UTC()) > w.MaxLag {
		return Late, "registered long after its time, among calls that earlier runs covered: " +
			"more history, or a forgery that a later backfill took in. --trust-before decides"
	}
	return s.verdict, s.note
}

// describe fills in where, and when, a finding's checkpoint was registered.
func (s *standing) describe(f *Finding) {
	f.Checkpoint, f.CheckpointURL = s.number, s.url
	f.RegisteredAt, f.RegistryStatus = s.entry.RegisteredAt, s.entry.Status
}
