package reconcile

import "trailctl/reconcile/internal/audit"

// A presence says how the log has a registered entry. The values are ordered from best to worst.
type presence uint8

const (
	notCompared presence = iota // there is no log
	unchanged
	guessed // matched only by an event that may be a second copy of an identical one
	cutShort
	changed
	absent
	absentFromCopy
)

// facts are all that the verdict on a registered entry depends on.
type facts struct {
	presence
	registration *audit.Registration

	fault         string // of the vault's row
	isOther       bool
	erased        bool
	hasPeers      bool // the log has other events of its method and source
	secondVersion bool
	late          bool
	covered       bool // the trusted runs cover its time
}

func (f *facts) differs() bool { return f.presence >= cutShort }

// A rule gives a verdict where its condition holds.
type rule[Facts any] struct {
	when    func(*Facts) bool
	verdict Verdict
	note    string
}

func firstRule[Facts any](rules []rule[Facts], f *Facts) (Verdict, string) {
	for _, r := range rules {
		if r.when == nil || r.when(f) {
			return r.verdict, r.note
		}
	}
	panic("the last rule of a table has no condition")
}

const callsOnlyAdvice = "if the export is filtered, use --calls-only"

// registeredRules judge a registered entry. The first that holds counts.
var registeredRules = []rule[facts]{
	{func(f *facts) bool { return f.fault != "" || f.registration.State == audit.Contradicted }, Corrupt, ""},
	{func(f *facts) bool {
		return f.registration.State == audit.Unregistered && f.presence == unchanged && f.covered && !f.isOther
	},
		Inserted, "within the span that was covered before --trust-before"},
	{func(f *facts) bool { return f.registration.State != audit.Confirmed && f.differs() }, Unverified, "the log does not have it as the vault has it"},
	{func(f *facts) bool { return f.registration.State != audit.Confirmed }, Unverified, ""},
	{func(f *facts) bool { return f.erased }, Erased, "an order destroyed it, so the log may have it or lack it"},

	{func(f *facts) bool { return f.presence == changed }, Modified, ""},
	{func(f *facts) bool { return f.presence >= absent && f.isOther && !f.hasPeers },
		Unverified, "registered, and the log has no event of its method and source; " + callsOnlyAdvice},
	{func(f *facts) bool { return f.presence == absent }, Missing, "registered, and not in the log"},
	{func(f *facts) bool { return f.secondVersion }, Modified, "a later backfill met this call with other content, and stored that as a second version"},
	{func(f *facts) bool { return f.presence == absentFromCopy }, Missing, "this input lacks it, and another input that covers the same stretch has it"},
	{func(f *facts) bool { return f.presence == cutShort },
		Unverified, "the event is cut short on one side, as by Splunk's length limit, and nothing vouches for the rest; reconcile the host's own log"},
	{func(f *facts) bool { return f.presence == guessed },
		Unverified, "identical events with no time are in inputs that overlap, so this one may be in none; reconcile each copy alone"},

	{func(f *facts) bool { return f.registration.Later && f.covered && !f.isOther }, Inserted, "among calls that were covered before"},
	{func(f *facts) bool { return f.registration.Later }, Uncovered, ""},
	{func(f *facts) bool { return f.late }, Late, "registered long after its time, among entries that earlier runs covered: " +
		"more history, or a forgery that a later backfill took in. --trust-before decides"},
	{nil, Intact, ""},
}

// verdict judges a registered entry, and says why.
func (f *facts) verdict() (Verdict, string) {
	verdict, note := firstRule(registeredRules, f)
	if f.fault != "" {
		return verdict, f.fault
	}
	note = joinNotes(f.registration.Note, note)
	if f.registration.Later {
		note = joinNotes(note, "registered after --trust-before")
	}
	return verdict, note
}

// leftoverFacts are all that the verdict on an entry that only the log has depends on.
type leftoverFacts struct {
	isOther  bool
	untimed  bool
	unplaced bool // it has no time, and the scope is by time
	unnamed  bool // it has no server, and the scope is by server
	covered  bool
	pruned   bool
	lost     bool // the vault has lost entries of its time
	repeats  bool // the trail has an event with its hash
}

var leftoverRules = []rule[leftoverFacts]{
	{func(f *leftoverFacts) bool { return f.unplaced }, Uncovered, "it has no time, so the scope cannot place it; reconcile without --since and --until"},
	{func(f *leftoverFacts) bool { return f.pruned && !f.covered }, Uncovered, "its time is pruned, so the trail cannot say"},
	{func(f *leftoverFacts) bool { return f.covered && f.lost }, Unverified, "not in the vault, which has lost entries from this time"},
	{func(f *leftoverFacts) bool { return f.isOther }, Uncovered, "not in the trail; " + callsOnlyAdvice},
	{func(f *leftoverFacts) bool { return f.untimed && !f.covered }, Uncovered, "not in the trail, and it has no time"},
	{func(f *leftoverFacts) bool { return !f.covered }, Uncovered, "not in the trail, and outside the span that the trail covers"},
	{func(f *leftoverFacts) bool { return f.unnamed }, Uncovered, "not in the trail, and it names no server, so the scope cannot place it"},
	{func(f *leftoverFacts) bool { return f.repeats }, Inserted, "a repeat of a registered call"},
	{nil, Inserted, "not in the trail, though the trail covers its time"},
}
