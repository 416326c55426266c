package reconcile

import (
	"time"

	"trailctl/ingest"
)

// A Verdict is the conclusion about one call, or about one part of the vault.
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
)

// Verdicts lists every verdict in the order that reports show them.
var Verdicts = [...]Verdict{Intact, Modified, Missing, Inserted, Corrupt, Late, Uncovered, Unverified}

// Tampering reports whether v is proof of a change.
func (v Verdict) Tampering() bool {
	return v == Modified || v == Missing || v == Inserted || v == Corrupt
}

// A Finding is one row of the evidence table. All of its text is hostile.
type Finding struct {
	Verdict Verdict

	// Record is the registered call's, or the log's if the trail lacks the
	// call. It is zero in a finding about the vault itself.
	Record  ingest.Record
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
}

// A Change is one field that differs. Field is a record field's name, or a
// JSON path into an event. A nil value is null or absent.
type Change struct {
	Field      string  `json:"field"`
	Registered *string `json:"registered"`
	Found      *string `json:"found"`
}

func (f *Finding) addNote(note string) {
	if f.Note != "" {
		f.Note += "; "
	}
	f.Note += note
}
