package reconcile

import (
	"slices"
	"time"

	"trailctl/internal/event"
)

// A grouper groups findings into episodes and under causes as they go by. Its zero value has no log to compare with the trail.
type grouper struct {
	compared   *comparedLog
	candidates []*candidateCause // made at the first finding, so that a clean check pays nothing
	sets       map[setKey]*episodeSet
}

type setKey struct {
	verdict Verdict
	kind    Kind
	cause   CauseKind
}

// causeFacts are what causes need to know of a finding, beyond its row.
type causeFacts struct {
	placed     event.Time // its time, or its neighbour's
	onlyLogged bool       // the trail lacks it
	absent     bool       // the log has none of its events
	lacked     event.Span // of its events that the log has nothing in place of
	sameRecord bool       // the log's events differ only where the record does not name
}

// add takes in a finding that is not settled, and sets its Cause.
func (s *grouper) add(f *Finding) {
	if s.sets == nil {
		seen := new(overview)
		if s.compared != nil {
			seen = s.compared.overview()
		}
		s.candidates, s.sets = seen.candidates(), map[setKey]*episodeSet{}
	}
	for _, h := range s.candidates {
		if f.Verdict != Corrupt && h.fits(f) {
			f.Cause = h.Kind
			h.take(f)
			break
		}
	}
	for _, h := range s.candidates {
		if f.Verdict.Tampering() && h.Kind != f.Cause && h.wouldHide(f) {
			h.hides[f.Cause] = true
		}
	}
	s.setOf(setKey{f.Verdict, f.Kind, f.Cause}).add(f)
}

func (s *grouper) setOf(key setKey) *episodeSet {
	if s.sets[key] == nil {
		s.sets[key] = newEpisodeSet()
	}
	return s.sets[key]
}

// offered returns the causes that the findings bear out. It withholds one whose flags would
// hide tampering that no offered cause accounts for. That can rule out another, so it repeats until none goes.
func (s *grouper) offered() (causes []Cause) {
	kept := slices.DeleteFunc(slices.Clone(s.candidates), func(h *candidateCause) bool { return !h.isShown() })
	for before := -1; before != len(kept); {
		before = len(kept)
		kept = slices.DeleteFunc(slices.Clone(kept), func(h *candidateCause) bool {
			for kind := range h.hides {
				if !slices.ContainsFunc(kept, func(other *candidateCause) bool { return other.Kind == kind }) {
					return true
				}
			}
			return false
		})
	}
	for _, h := range kept {
		causes = append(causes, h.cause())
	}
	return causes
}

// finish returns the episodes, the most important first, and the causes. It can be called only once.
func (s *grouper) finish() (episodes []Episode, causes []Cause) {
	causes = s.offered()
	for _, h := range s.candidates {
		if slices.ContainsFunc(causes, func(c Cause) bool { return c.Kind == h.Kind }) {
			continue
		}
		for key, set := range s.sets {
			if key.cause == h.Kind {
				s.setOf(setKey{key.verdict, key.kind, ""}).join(set)
				delete(s.sets, key)
			}
		}
	}
	for key, set := range s.sets {
		for _, e := range set.episodes() {
			e.Verdict, e.Kind, e.Cause = key.verdict, key.kind, key.cause
			episodes = append(episodes, e)
		}
	}
	slices.SortStableFunc(episodes, byImportance)
	if s.compared == nil { // searches and orders need a vault
		return episodes, causes
	}
	opts := s.compared.opts
	rest, span := Cause{Kind: Unrecognised}, event.Span{}
	for i, e := range episodes {
		episodes[i].Search = searchFor(e, opts)
		if e.Cause == "" && e.Verdict != Corrupt && e.Verdict != Unverified { // those call for a sound vault, or a registry that answers
			rest.Findings += e.Findings
			if e.Span != (Span{}) {
				span.Join(event.Span{From: event.TimeOf(e.Span.From), To: event.TimeOf(e.Span.To)})
			}
		}
	}
	if rest.Findings > 0 {
		rest.Span, rest.Order = spanOf(span), []string{"explain", "FINDINGS.jsonl", "--vault", opts.Vault, "--key", "KEY", "--reason", "TEXT"}
		if !s.compared.vault.IsFolder() { // on a replica an order is only signed
			rest.Order = append(rest.Order, "--out", "EXPLAIN.order")
		}
		causes = append(causes, rest)
	}
	return episodes, causes
}

const longestArgument = 256

// searchFor returns the search for what an episode's actor did around then or, if it has several, what was done on its host.
func searchFor(e Episode, opts *Options) []string {
	var filter []string
	usable := func(name string, only bool) bool {
		return only && name != "" && len(name) <= longestArgument && !slices.Contains([]byte(name), 0)
	}
	if actor, only := e.Actors.Only(); usable(actor, only) {
		filter = []string{"--actor", actor}
	} else if host, only := e.Hosts.Only(); usable(host, only) {
		filter = []string{"--host", host}
	}
	if e.Span != (Span{}) {
		around := Scope{Since: e.Span.From.Add(-episodeGap).Truncate(time.Minute), Until: e.Span.To.Add(episodeGap + time.Minute).Truncate(time.Minute)}
		filter = append(filter, around.flags()...)
	}
	if filter == nil || e.Kind == AboutVault {
		return nil
	}
	return slices.Concat([]string{"search", "--vault", opts.Vault}, trustFlags(opts.Trust), filter)
}

// trustFlags returns the arguments that trust what t does.
func trustFlags(t Trust) (args []string) {
	if t.Registry != "" {
		args = append(args, "--registry", t.Registry)
	}
	if t.Trail != "" {
		args = append(args, "--trail", t.Trail)
	}
	for _, signer := range t.Signers {
		args = append(args, "--signer", signer.String())
	}
	if t.MaxLag != 0 && t.MaxLag != DefaultMaxLag {
		args = append(args, "--max-lag", t.MaxLag.String())
	}
	return append(args, timeFlag("--trust-before", t.Before)...)
}
