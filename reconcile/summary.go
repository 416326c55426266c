package reconcile

import (
	"time"

	"trailctl/ingest"
)

// A Result is the overall answer of a check.
type Result string

// The results.
const (
	Clean    Result = "clean"    // everything checked is settled, and something was checked
	Tampered Result = "tampered" // at least one finding is proof of a change
	Partial  Result = "partial"  // no such proof, but not everything could be vouched for
)

// A Subject says what a check examined.
type Subject string

// The subjects.
const (
	Log      Subject = "log"
	Vault    Subject = "vault"
	Receipts Subject = "receipts"
)

// A Summary is the conclusion of a check and the basis on which it rests.
type Summary struct {
	Episodes []Episode `json:"episodes"` // of the findings that are not settled, the most important first
	Causes   []Cause   `json:"causes"`

	Result  Result   `json:"result"`
	Reasons []string `json:"reasons"` // why Result is not Clean, a sentence each
	Doubts  []string `json:"-"`       // those of the Reasons that Totals does not show
	Notes   []string `json:"notes"`   // what else a reader should know; these do not affect Result

	// Proves ends the sentence "This file proves that", for receipts whose Result is Clean.
	Proves string `json:"proves,omitempty"`
	// FalseProof says that one of the Corrupt rows is about a proof of completeness.
	FalseProof bool `json:"-"`

	Subject     Subject   `json:"subject"`
	CheckedAt   time.Time `json:"checked_at"`
	Registry    string    `json:"registry"`
	Rehearsal   bool      `json:"rehearsal"` // the registry is a local file, so this is no independent evidence
	Trail       string    `json:"trail"`
	Pinned      bool      `json:"pinned"`
	TrustBefore time.Time `json:"trust_before,omitzero"`
	Signer      string    `json:"signer,omitempty"`
	MaxLag      Seconds   `json:"max_lag_seconds"`
	Inputs      []Input   `json:"inputs"`

	Asked   Span     `json:"span_asked"`
	Servers []string `json:"servers_asked"`
	Hosts   []string `json:"hosts_asked"`
	Covered Span     `json:"span_covered"`
	Checked Span     `json:"span_checked"` // from the first row's time to the last's, to the second

	// Unprotected runs from the end of the covered span to the end of the
	// scope. Calls made then could have been changed without trace.
	Unprotected Span `json:"span_unprotected"`

	Checkpoints    int       `json:"checkpoints"`             // those that the registry vouches for
	Disregarded    int       `json:"checkpoints_disregarded"` // registered from TrustBefore on, so they vouch for nothing
	LastRegistered time.Time `json:"last_registered_at,omitzero"`
	Lag            *Lag      `json:"registration_lag,omitempty"`

	HolderChanges []HolderChange `json:"holder_changes"`
	Break         *Break         `json:"continues,omitempty"`
	Orders        []Order        `json:"orders"`

	Totals   Totals         `json:"totals"`
	ByServer []ServerTotals `json:"totals_by_server"`
	Timeline Timeline       `json:"timeline"`

	// Others counts the other events by verdict. Totals has them too, but for the intact ones.
	Others     Totals   `json:"other_events"`
	CallsOnly  bool     `json:"calls_only"`
	SkipShapes []string `json:"skip_shapes"`
	Drop       []string `json:"dropped_fields"`
	Skipped    int64    `json:"skipped_events"`     // by those shapes, so nothing protects them
	OutOfScope int64    `json:"calls_out_of_scope"` // in the log, and not judged
}

// Seconds is a length of time in whole seconds.
type Seconds int64

// Duration converts s.
func (s Seconds) Duration() time.Duration { return time.Duration(s) * time.Second }

// A Span is a stretch of time. A zero end is open.
type Span struct {
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
}

// An Input is one file that was checked.
type Input struct {
	Name    string      `json:"name"`
	Bytes   int64       `json:"bytes"`
	SHA256  ingest.Hash `json:"sha256"`
	Format  string      `json:"format"`
	Calls   int64       `json:"calls"`
	Others  int64       `json:"other_events"`
	Skipped int64       `json:"skipped_events"`
}

// A Lag says how long after they were made the calls were registered.
type Lag struct {
	Least Seconds `json:"least_seconds"`
	Mean  Seconds `json:"mean_seconds"`
	Most  Seconds `json:"most_seconds"`
}

// A HolderChange is a run that was sealed to another key than the run before.
type HolderChange struct {
	Checkpoint   int       `json:"checkpoint"`
	RegisteredAt time.Time `json:"registered_at,omitzero"`
	From         string    `json:"from"`
	To           string    `json:"to"`
}

// A Break names the trail that this one took over from, and why.
type Break struct {
	Trail  string `json:"trail"`
	Reason string `json:"reason"`
}

// An Order is a statement by a holder that amends the trail.
type Order struct {
	Number       int       `json:"number"`
	Kind         string    `json:"kind"` // explain, erase, prune or rekey
	Reason       string    `json:"reason"`
	Signer       string    `json:"signer"`
	Checkpoint   int       `json:"checkpoint"`
	RegisteredAt time.Time `json:"registered_at,omitzero"`
	What         string    `json:"what"` // a short sentence on what it does
}

// Totals counts the rows of the whole evidence table by verdict, intact calls too.
type Totals struct {
	Intact     int64 `json:"intact"`
	Modified   int64 `json:"modified"`
	Missing    int64 `json:"missing"`
	Inserted   int64 `json:"inserted"`
	Corrupt    int64 `json:"corrupt"`
	Late       int64 `json:"late"`
	Uncovered  int64 `json:"uncovered"`
	Unverified int64 `json:"unverified"`
	Explained  int64 `json:"explained"`
	Erased     int64 `json:"erased"`
}

// Of returns the count for one verdict.
func (t Totals) Of(v Verdict) int64 { return *t.counter(v) }

// Sum returns the count over all verdicts.
func (t Totals) Sum() (n int64) {
	for _, v := range Verdicts {
		n += t.Of(v)
	}
	return n
}

// Unsettled returns the count of the rows that keep a check from being clean.
func (t Totals) Unsettled() int64 { return t.Sum() - t.Intact - t.Explained - t.Erased }

func (t *Totals) add(other *Totals) {
	for _, v := range Verdicts {
		*t.counter(v) += other.Of(v)
	}
}

func (t *Totals) counter(v Verdict) *int64 {
	switch v {
	case Intact:
		return &t.Intact
	case Modified:
		return &t.Modified
	case Missing:
		return &t.Missing
	case Inserted:
		return &t.Inserted
	case Corrupt:
		return &t.Corrupt
	case Late:
		return &t.Late
	case Uncovered:
		return &t.Uncovered
	case Explained:
		return &t.Explained
	case Erased:
		return &t.Erased
	default:
		return &t.Unverified
	}
}

// ServerTotals is one server's share of the totals. Server is empty for rows that name none.
type ServerTotals struct {
	Server string `json:"server"`
	Totals Totals `json:"totals"`
}

// A Timeline counts the rows that have a time, in buckets of equal width.
// It has at most 512 buckets, in order, and omits the empty ones.
type Timeline struct {
	Width   Seconds  `json:"bucket_seconds"`
	Buckets []Bucket `json:"buckets"`
}

// A Bucket is one step of a Timeline.
type Bucket struct {
	Start  time.Time `json:"start"`
	Totals Totals    `json:"totals"`
}
