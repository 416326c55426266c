package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"trailctl/reconcile"
)

const (
	shownNames = 3
	nameLength = 60 // characters of a name
)

// A story is a summary's episodes and causes in words. Its text is safe to print.
type story struct {
	Episodes []wordedEpisode // those under no cause
	Causes   []wordedCause
}

type wordedEpisode struct {
	reconcile.Episode
	Text    string `json:"text"`
	Command string `json:"-"`
}

type wordedCause struct {
	reconcile.Cause
	Question string          `json:"question"`
	Remedy   string          `json:"-"` // leads up to Command
	Command  string          `json:"-"`
	Episodes []wordedEpisode `json:"-"`
}

func storyOf(s reconcile.Summary) (worded story) {
	under := func(kind reconcile.CauseKind) []wordedEpisode {
		return slices.DeleteFunc(wordEpisodes(s), func(e wordedEpisode) bool { return e.Cause != kind })
	}
	worded.Episodes = under("")
	for _, c := range s.Causes {
		cause := wordedCause{Cause: c, Question: question(c), Episodes: under(c.Kind)}
		cause.Remedy, cause.Command = remedy(c)
		worded.Causes = append(worded.Causes, cause)
	}
	return worded
}

func wordEpisodes(s reconcile.Summary) (worded []wordedEpisode) {
	for _, e := range s.Episodes {
		episode := wordedEpisode{Episode: e, Text: episodeSentence(e, s.Subject)}
		if len(e.Search) > 0 {
			episode.Command = "trailctl " + shellWords(e.Search...)
		}
		worded = append(worded, episode)
	}
	return worded
}

// episodeSentence gives the time, the host, the actor and the tools, as far as the findings have them.
func episodeSentence(e reconcile.Episode, subject reconcile.Subject) string {
	if e.Kind == reconcile.AboutVault && subject == reconcile.Receipts {
		return "The file does not prove that it has every call that it claims to."
	} else if e.Kind == reconcile.AboutVault {
		return "The vault disagrees with the registry in " + count(e.Findings, "place") + "."
	}
	place := cmp.Or(minutes(e.Span), "At no stated time")
	if host, only := e.Hosts.Only(); !only {
		place += ", several hosts"
	} else if host != "" {
		place += ", " + clip(host, nameLength)
	}
	noun := nounOf(e.Kind)
	if subject == reconcile.Receipts {
		noun = "receipt"
	}
	if e.Scattered {
		noun = "more " + noun
	}
	what := count(e.Findings, noun)
	if actor, only := e.Actors.Only(); !only {
		what += " by several actors" + sharesOf(e.Actors)
	} else if actor != "" {
		what += " by " + clip(actor, nameLength)
	}
	return place + ": " + what + " " + agree(e.Findings, predicates[e.Verdict][0], predicates[e.Verdict][1]) + sharesOf(e.Tools) + "."
}

// sharesOf lists the largest shares in brackets, or returns "" if there is no name to give.
func sharesOf(s reconcile.Shares) string {
	if name, only := s.Only(); only && name != "" {
		return " (" + clip(name, nameLength) + ")"
	} else if only || len(s.Largest) == 0 {
		return ""
	}
	var parts []string
	for i, share := range s.Largest {
		if i < shownNames {
			parts = append(parts, cmp.Or(clip(share.Name, nameLength), "unnamed")+" "+humanize.Comma(share.Findings))
		} else {
			s.Rest += share.Findings
		}
	}
	if s.Rest > 0 {
		parts = append(parts, "others "+humanize.Comma(s.Rest))
	}
	return " (" + strings.Join(parts, ", ") + ")"
}

// minutes spells a span to the minute, and gives its date once if it can.
func minutes(s reconcile.Span) string {
	if s == (reconcile.Span{}) {
		return ""
	}
	from, to := minute(s.From), minute(s.To)
	if from == to {
		return from
	}
	return from + " to " + strings.TrimPrefix(to, s.From.UTC().Format("2006-01-02 "))
}

func minute(t time.Time) string { return t.UTC().Format("2006-01-02 15:04") }

// question states what was seen, and asks whether the cause is the true one.
func question(c reconcile.Cause) string {
	findings := count(c.Findings, "finding")
	are := findings + agree(c.Findings, " is", " are")
	switch c.Kind {
	case reconcile.HostNotLogged, reconcile.ServerNotLogged:
		return fmt.Sprintf("%s from %s, of which the log has nothing. Does the export leave that out?", are, namesOf(c))
	case reconcile.HostUnknown, reconcile.ServerUnknown:
		return fmt.Sprintf("%s from %s, of which the trail has nothing in this scope. Does the backfill leave that out?", are, namesOf(c))
	case reconcile.Retention:
		return are + " from before the log's first event. Did retention or a shorter export remove the oldest stretch?"
	case reconcile.ExportEndsEarly:
		return are + " from after the log's last event. Does the export end early? An intruder who cut off the log's end would leave the same."
	case reconcile.BeforeTheTrail:
		return are + " from before the span that the trail covers. Is the log older than the trail?"
	case reconcile.NotBackfilled:
		return are + " from after the span that the trail covers. Is the log newer than the last trusted backfill?"
	case reconcile.FilteredExport:
		return are + " of other events that only the log or only the trail has. Was one of the exports filtered to calls?"
	case reconcile.AddedField:
		added := "a field"
		if len(c.Names) > 0 {
			added = nameSeries(c.Names)
		}
		return fmt.Sprintf("%s of events that changed while their records' fields did not, from %s on, with no unchanged call after them on their host. Did a shipper start adding %s?",
			are, minute(c.Span.From), added)
	case reconcile.RegisteredLate:
		return are + " of entries that were registered long after their time. Was more history loaded, or were they indexed late? A forgery that a backfill took in would look the same."
	}
	return "No cause that trailctl recognises accounts for " + findings + ". Do you know of an innocent one?"
}

// causeName is what a filter calls a cause.
func causeName(kind reconcile.CauseKind) string { return strings.ReplaceAll(string(kind), "_", " ") }

func namesOf(c reconcile.Cause) string {
	noun := "server"
	if c.Kind == reconcile.HostNotLogged || c.Kind == reconcile.HostUnknown {
		noun = "host"
	}
	return "the " + english.PluralWord(len(c.Names), noun, "") + " " + nameSeries(c.Names)
}

func nameSeries(names []string) string {
	var worded []string
	for _, name := range names[:min(len(names), shownNames)] {
		worded = append(worded, clip(name, nameLength))
	}
	if len(names) > shownNames {
		worded = append(worded, "others")
	}
	return english.WordSeries(worded, "and")
}

// remedy says how to settle a cause's findings, if it is the true one.
func remedy(c reconcile.Cause) (lead, command string) {
	switch {
	case len(c.Order) > 0:
		return "If so, write them with --out FINDINGS.jsonl, keep only the lines that it accounts for, and have a holder run:", "trailctl " + shellWords(c.Order...)
	case len(c.Flags) == 0:
		return "Check again with the holder's --key to see which. If so, --drop PATH takes it out.", ""
	case c.Kind == reconcile.RegisteredLate:
		return "After an incident, let --trust-before decide. Otherwise, check again with:", shellWords(c.Flags...)
	}
	return "If so, check again with:", shellWords(c.Flags...)
}

// period says which stretch of time was checked, and on which servers and hosts.
func period(s reconcile.Summary) string {
	checked := reconcile.Span{From: cmp.Or(s.Asked.From, s.Checked.From), To: cmp.Or(s.Asked.To, s.Checked.To)}
	text := "Nothing that was checked has a time"
	switch {
	case !checked.From.IsZero() && !checked.To.IsZero():
		text = "Period checked: " + minutes(checked) + " UTC"
	case checked != reconcile.Span{}:
		text = "Period checked: " + span(checked, "")
	}
	if names := slices.Concat(s.Servers, s.Hosts); len(names) > 0 {
		text += ", only on " + nameSeries(names)
	}
	return text + "."
}
