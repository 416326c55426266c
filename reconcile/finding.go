package reconcile

import (
	"crypto/sha256"
	"strings"
	"time"

	"trailctl/ingest"
	"trailctl/internal/event"
	"trailctl/reconcile/internal/audit"
)

// A Verdict is the conclusion about one call, one other event, or one part of the vault.
type Verdict string

// The verdicts.
const (
	Intact     Verdict = "intact"     // the recomputed root is the registered one
	Modified   Verdict = "modified"   // a registered call stands in the log with other content
	Missing    Verdict = "missing"    // registered, and not in the log
	Inserted   Verdict = "inserted"   // in the log, within the covered span, and not in the trail
	Corrupt    Verdict = "corrupt"    // the vault or receipt disagrees with the registry
	Late       Verdict = "late"       // unchanged, but registered late into a span already covered
	Uncovered  Verdict = "uncovered"  // in the log only, outside the covered span or with no time
	Unverified Verdict = "unverified" // the registry does not vouch for it, or could not be asked
	Explained  Verdict = "explained"  // a finding that a holder's order accounts for
	Erased     Verdict = "erased"     // a holder's order destroyed its fields
)

// Verdicts lists every verdict in the order that reports show them.
var Verdicts = [...]Verdict{Intact, Modified, Missing, Inserted, Corrupt, Late, Uncovered, Unverified, Explained, Erased}

// Tampering reports whether v is proof of a change.
func (v Verdict) Tampering() bool {
	return v == Modified || v == Missing || v == Inserted || v == Corrupt
}

// Settled reports whether v leaves nothing to look into, so that a check with only such rows is clean.
func (v Verdict) Settled() bool { return v == Intact || v == Explained || v == Erased }

// A Kind says what a finding is about.
type Kind string

// The kinds.
const (
	AboutCall  Kind = "call"
	AboutEvent Kind = "event" // one that is no part of a call
	AboutVault Kind = "vault"
)

func kindOf(kind event.Kind) Kind {
	if kind == event.Other {
		return AboutEvent
	}
	return AboutCall
}

// A Finding is one row of the evidence table. All of its text is hostile.
type Finding struct {
	Verdict Verdict
	Kind    Kind

	// ID is the same in every check that finds the same. It gives away nothing of the entry.
	ID string

	// Record is the registered entry's, or the log's if the trail lacks the entry.
	// It is zero in a finding about the vault itself. An argument can be guessed from
	// its hash, so here and in Changes the hashes are null unless a holder's key was given.
	Record  ingest.Record
	Host    string
	CallID  string // the log's own name for the call
	Method  string // of an other event
	Changes []Change

	DocHash        string
	RegisteredRoot string
	RecomputedRoot string    // from the log's record where there is one, else from the vault's
	RegisteredAt   time.Time // of the call's checkpoint; zero if it has none
	RegistryStatus string    // registered, pending or anchored; empty if not known
	Checkpoint     int       // the checkpoint's number, or 0
	CheckpointURL  string    // where anyone can look that checkpoint up; empty for a registry file

	// SourceFile and Line place the call in the suspect log or, if it is not
	// there, in the input that it was backfilled from.
	SourceFile string
	Line       int64
	Note       string

	// Original holds the registered events, if a holder key opened them and
	// they match their hashes.
	Original []string

	// Logged holds the log's events of an inserted call that the trail lacks, if a holder key was given.
	Logged []string

	// Cause is the innocent cause that fits the finding, if any. It counts only if Summary.Causes offers it.
	Cause CauseKind

	causeFacts causeFacts
	identity   event.Hash // of what was registered and what was found
}

// A Change is one field that differs. Field is a record field's name, or a
// JSON path into an event. A nil value is null or absent.
type Change struct {
	Field      string  `json:"field"`
	Registered *string `json:"registered"`
	Found      *string `json:"found"`
}

func findingOf(e *event.Entry) Finding {
	return Finding{Kind: kindOf(e.Kind), Record: e.Record, Host: e.Stream.Host, CallID: e.ID, Method: e.Method, causeFacts: causeFacts{placed: e.First().Time}}
}

func vaultFinding(d audit.Damage) Finding {
	f := Finding{Verdict: Corrupt, Kind: AboutVault, Note: d.Note, identity: sha256.Sum256([]byte(d.Note))}
	f.setRegistration(d.Registration)
	if !d.Entry.RegisteredAt.IsZero() {
		f.DocHash, f.RegisteredRoot = d.Entry.DocHash.String(), d.Entry.Root.String()
	}
	return f
}

// identify sets what the finding's ID is made from: the leaf, if there is one, and the log's entry, if that differs.
func (f *Finding) identify(leaf event.Hash, found *event.Entry) {
	data := append(make([]byte, 0, 128), leaf[:]...)
	if found != nil {
		for _, ev := range found.Events() {
			data = append(data, ev.Hash[:]...)
			if ev.TimeOrigin == event.FromContainer { // a time inside the event is already in its hash
				data = event.AppendTime(data, ev.Time)
			}
		}
	}
	f.identity = sha256.Sum256(data)
}

// hideHashes removes what a guess of an argument, event or result could be checked against.
func (f *Finding) hideHashes() {
	clearHashes(&f.Record)
	f.Logged = nil
	for i, c := range f.Changes {
		if strings.HasSuffix(c.Field, "Hash") {
			f.Changes[i] = Change{Field: c.Field}
		}
	}
}

func clearHashes(r *event.Record) {
	r.ArgsHash, r.EventHash, r.ResultHash = "", event.Hash{}, event.Hash{}
}

// describeLeftover fills in what is known of an entry with an event that only the log has.
func (f *Finding) describeLeftover(e *event.Entry, left *event.Event) {
	f.causeFacts = causeFacts{placed: left.Time, onlyLogged: true}
	for _, ev := range e.Events() {
		if f.Verdict == Inserted && len(ev.Raw) > 0 {
			f.Logged = append(f.Logged, string(ev.Raw))
		}
	}
}

// setRegistration fills in where, and when, the finding's checkpoint was registered.
func (f *Finding) setRegistration(r *audit.Registration) {
	f.Checkpoint, f.CheckpointURL = r.Number, r.URL
	f.RegisteredAt, f.RegistryStatus = r.Entry.RegisteredAt, r.Entry.Status
}

// applyDocument takes in the registration of a call's own document. That can make a verdict worse, but never better.
func (f *Finding) applyDocument(own audit.Registration) {
	switch {
	case own.Later || own.State == audit.Confirmed:
	case f.Verdict.Tampering():
		f.addNote(own.Note)
	case own.State == audit.Contradicted:
		f.Verdict, f.Note = Corrupt, own.Note
	default:
		f.Verdict, f.Note = Unverified, own.Note
	}
}

func (f *Finding) addNote(note string) { f.Note = joinNotes(f.Note, note) }

func joinNotes(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return a + "; " + b
}
