package report

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"trailctl/reconcile"
)

// RehearsalWarning goes with every result that rests on a registry file.
const RehearsalWarning = "This is a rehearsal, not independent evidence: the registry is a local file."

// A conclusion is one plain sentence, in two parts, and the reasons that it does not already give.
type conclusion struct {
	Headline, Detail string
	Doubts           []string
}

func (c conclusion) String() string { return c.Headline + ": " + c.Detail }

func conclude(s reconcile.Summary) conclusion {
	headline, detail := sentenceOf(s)
	if s.Proves != "" {
		detail += " This file proves that " + clip(s.Proves, longestProse)
	}
	return conclusion{headline, detail, s.Doubts}
}

func nounOf(kind reconcile.Kind) string {
	if kind == reconcile.AboutEvent {
		return "other event"
	}
	return "call"
}

// predicates has what is said of one row with a verdict, and of several.
var predicates = map[reconcile.Verdict][2]string{
	reconcile.Intact:     {"is intact", "are intact"},
	reconcile.Modified:   {"was modified", "were modified"},
	reconcile.Missing:    {"is missing", "are missing"},
	reconcile.Inserted:   {"was inserted", "were inserted"},
	reconcile.Corrupt:    {"disagrees with the registry", "disagree with the registry"},
	reconcile.Late:       {"was registered late", "were registered late"},
	reconcile.Uncovered:  {"is not covered by the trail", "are not covered by the trail"},
	reconcile.Unverified: {"could not be verified", "could not be verified"},
	reconcile.Explained:  {"is explained by an order", "are explained by an order"},
	reconcile.Erased:     {"was erased by an order", "were erased by an order"},
}

func sentenceOf(s reconcile.Summary) (headline, detail string) {
	t := s.Totals
	noun := "call"
	if s.Subject == reconcile.Receipts {
		noun = "receipt"
	}
	var clauses []string
	named := "" // the noun of the last clause, which the next need not repeat
	clause := func(n int64, noun, one, many string) {
		switch {
		case n == 0:
		case noun != named:
			clauses = append(clauses, count(n, noun)+" "+agree(n, one, many))
			named = noun
		default:
			clauses = append(clauses, humanize.Comma(n)+" "+agree(n, one, many))
		}
	}
	say := func(verdicts ...reconcile.Verdict) {
		for _, v := range verdicts {
			calls := t.Of(v)
			if v != reconcile.Intact {
				calls -= s.Others.Of(v)
			}
			clause(calls, noun, predicates[v][0], predicates[v][1])
		}
		for _, v := range verdicts {
			if v != reconcile.Intact {
				clause(s.Others.Of(v), nounOf(reconcile.AboutEvent), predicates[v][0], predicates[v][1])
			}
		}
	}
	series := func() string { return english.WordSeries(clauses, "and") + "." }

	switch {
	case s.Result == reconcile.Tampered:
		say(reconcile.Modified, reconcile.Missing, reconcile.Inserted)
		if s.FalseProof {
			t.Corrupt--
			clauses = append(clauses, "the proof of completeness is false")
			named = ""
		}
		if s.Subject == reconcile.Receipts {
			clause(t.Corrupt, noun, predicates[reconcile.Corrupt][0], predicates[reconcile.Corrupt][1])
		} else if t.Corrupt > 0 {
			clauses = append(clauses, "the vault disagrees with the registry in "+count(t.Corrupt, "place"))
		}
		return "Tampering found", series()
	case s.Result == reconcile.Clean && t.Sum() == 0: // a proof of absence
		return "No tampering found", "the proof holds."
	case s.Result == reconcile.Clean && t.Intact < t.Sum():
		say(reconcile.Intact, reconcile.Explained, reconcile.Erased)
		return "No tampering found", series()
	case s.Result == reconcile.Clean:
		all := agree(t.Intact, "the ", "all ") + count(t.Intact, noun)
		if s.Others.Intact > 0 {
			all += " and " + count(s.Others.Intact, nounOf(reconcile.AboutEvent))
		}
		if s.Subject != reconcile.Receipts {
			all += " in the " + string(s.Subject)
		}
		return "No tampering found", all + agree(t.Intact+s.Others.Intact, " is", " are") + " unchanged since registration."
	case t.Sum() == 0:
		return "Inconclusive", "nothing could be vouched for."
	}
	say(reconcile.Intact, reconcile.Late, reconcile.Uncovered, reconcile.Unverified, reconcile.Explained, reconcile.Erased)
	if t.Unsettled() == 0 {
		return "Inconclusive", english.WordSeries(clauses, "and") + ", but not everything could be vouched for."
	}
	return "Inconclusive", series()
}

func agree(n int64, one, many string) string {
	if n == 1 {
		return one
	}
	return many
}

func count(n int64, noun string) string { return humanize.Comma(n) + " " + agree(n, noun, noun+"s") }

// leftOut says which rows of the evidence table a document does not list, or returns "".
func leftOut(omitted map[reconcile.Verdict]int64) string {
	var parts []string
	for _, v := range reconcile.Verdicts {
		if omitted[v] > 0 {
			parts = append(parts, humanize.Comma(omitted[v])+" "+string(v))
		}
	}
	if parts == nil {
		return ""
	}
	return "Counted but not listed here: " + english.WordSeries(parts, "and") + "."
}

func instant(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.999Z") }

func span(s reconcile.Span, whole string) string {
	switch {
	case s.From.IsZero() && s.To.IsZero():
		return whole
	case s.From.IsZero():
		return "up to " + instant(s.To)
	case s.To.IsZero():
		return "from " + instant(s.From) + " on"
	}
	return instant(s.From) + " to " + instant(s.To)
}

// duration gives the two largest units, such as "3d 4h".
func duration(s reconcile.Seconds) string {
	const minute, hour, day = 60, 3600, 86400
	var text string
	switch {
	case s < 0:
		return "-" + duration(-s)
	case s >= day:
		text = fmt.Sprintf("%dd %dh", s/day, s%day/hour)
	case s >= hour:
		text = fmt.Sprintf("%dh %dm", s/hour, s%hour/minute)
	case s >= minute:
		text = fmt.Sprintf("%dm %ds", s/minute, s%minute)
	default:
		text = fmt.Sprintf("%ds", s)
	}
	text, _, _ = strings.Cut(text, " 0")
	return text
}

// meaning explains a verdict to a reader who has not seen the manual.
func meaning(v reconcile.Verdict) string {
	return map[reconcile.Verdict]string{
		reconcile.Intact:     "Unchanged since registration",
		reconcile.Modified:   "In the log, but with other content",
		reconcile.Missing:    "Registered, but gone from the log",
		reconcile.Inserted:   "In the log, but never registered",
		reconcile.Corrupt:    "The stored evidence disagrees with the registry",
		reconcile.Late:       "Unchanged, but registered long afterwards",
		reconcile.Uncovered:  "In the log, but beyond what the trail covers",
		reconcile.Unverified: "The registry did not vouch for it",
		reconcile.Explained:  "A finding that a holder's order accounts for",
		reconcile.Erased:     "Destroyed in the vault by a holder's order",
	}[v]
}
