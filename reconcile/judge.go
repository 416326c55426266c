package reconcile

import (
	"cmp"
	"context"
	"slices"

	"trailctl/internal/compare"
	"trailctl/internal/event"
	"trailctl/internal/match"
	"trailctl/internal/parallel"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/reconcile/internal/audit"
)

// A judge gives each entry of a compared log its verdict.
type judge struct {
	*comparedLog
	keys *vault.Keyring

	linked  map[match.ID]compare.Link // the entries that are another form of an event
	peers   map[int]map[peerKey]bool  // by the log that has them, or anyLog
	fetched map[match.ID]storedEntry  // those that another row's finding shows
}

// A peerKey is what other events share that an export would keep or filter out together.
type peerKey struct {
	method string
	stream event.Stream
}

const anyLog = -1

func newJudge(c *comparedLog) *judge {
	j := &judge{comparedLog: c, keys: vault.NewKeyring(c.opts.Keys), linked: map[match.ID]compare.Link{}, peers: map[int]map[peerKey]bool{}}
	for _, link := range c.index.Links {
		j.linked[link.ID] = link
	}
	j.findPeers(anyLog, c.index.Matched)
	for _, log := range c.lackedByCopy {
		if j.peers[log] == nil {
			j.findPeers(log, c.logs[log].Sighted)
		}
	}
	return j
}

func (j *judge) findPeers(log int, has func(match.ID) bool) {
	peers := map[peerKey]bool{}
	for _, b := range j.index.Blocks {
		if b.Segment.Kind != event.Other {
			continue
		}
		for row := range j.index.Rows(b) {
			if has(row.First()) {
				peers[peerKey{row.Method, row.Stream}] = true
			}
		}
	}
	j.peers[log] = peers
}

// A subject is a registered entry that gets a verdict, with the events that are joined to it.
type subject struct {
	compare.Row
	facts
	run     *audit.Run // the least trusted that it has an event from
	joined  bool       // its response is an entry of its own
	version match.ID   // of a second version, or None
	partner partner

	verdict Verdict
	note    string
}

// subjectOf gathers the facts about a row. It reports false if the row gets no verdict of its own.
func (j *judge) subjectOf(b *compare.Block, row compare.Row) (s subject, judged bool) {
	id, kind := row.First(), b.Segment.Kind
	s = subject{Row: row, run: j.runOf(b.Run()), version: match.None, isOther: kind == event.Other}
	if j.isFaulty(b, row.Number) {
		s.fault = "damaged"
	}
	link, isForm := j.linked[id]
	other, joined := j.joins.other[id]
	switch {
	case s.fault != "":
	case row.Erased:
		if s.erased = true; kind == event.SecondVersion || s.isOther && j.opts.CallsOnly || !j.opts.Scope.hasLabel(j.index.Time(id), &row.Label) {
			return s, false
		}
	case kind == event.SecondVersion:
		original, found := j.index.Find(link.Of)
		if found && j.index.Expected(original.First()) || !j.opts.Scope.hasLabel(j.index.Time(id), &row.Label) {
			return s, false
		}
		s.secondVersion = true
	case !j.isJudged(b, row), isForm && !j.index.Matched(id), joined && s.isOther && j.index.Expected(other):
		return s, false
	case joined && !s.isOther:
		s.Events[event.Response], s.joined = other, true
		if run := j.runOf(j.index.BlockOf(other).Run()); s.run.Vouches() && !run.Vouches() && j.index.Expected(other) {
			s.run = run
		}
	}
	for _, f := range j.forms[id] {
		if f.Kind == event.SecondVersion && (f.had || s.version == match.None) {
			s.secondVersion, s.version = true, f.ID
		}
	}
	j.findPresence(&s, isForm)
	t := j.timeOf(row)
	s.registration, s.late = &s.run.Registration, j.view.IsLate(&s.run.Registration, t)
	s.covered = !j.view.Before.IsZero() && j.covered.Surrounds(t)
	if s.isOther && j.format1.holds(t) && !s.differs() { // it was added when its log was read again
		if s.late = false; s.run.Later {
			return s, false
		}
	}
	s.verdict, s.note = s.facts.verdict()
	return s, s.presence != notCompared || !s.run.Later || s.verdict == Corrupt || s.verdict == Modified || s.erased
}

func (j *judge) timeOf(row compare.Row) event.Time {
	if row.Untimed {
		return event.Time{}
	}
	return j.index.Time(row.First())
}

func (j *judge) findPresence(s *subject, isForm bool) {
	if len(j.opts.Inputs) == 0 || s.erased {
		return
	}
	has, lacks, lackedBy := false, false, anyLog
	s.presence = unchanged
	for _, id := range s.Events {
		switch {
		case id == match.None:
		case !isForm && j.lacks(id):
			lacks, s.partner = true, cmp.Or(s.partner, j.leftovers.partnerOf(id))
			if log, byCopy := j.lackedByCopy[id]; byCopy {
				lackedBy = log
			}
		case j.cut[id]:
			has, s.presence = true, cutShort
		case j.index.Guessed(id):
			has, s.presence = true, max(s.presence, guessed)
		default:
			has = has || j.index.Matched(id) && (lackedBy == anyLog || j.logs[lackedBy].Sighted(id))
		}
	}
	switch {
	case !lacks:
	case has || s.partner.found:
		s.presence = changed
	case lackedBy != anyLog:
		s.presence = absentFromCopy
	default:
		s.presence = absent
	}
	s.hasPeers = s.isOther && lacks && j.peers[lackedBy][peerKey{s.Method, s.Stream}]
}

// isShown reports whether a subject needs its row read again. Most are only counted.
func (j *judge) isShown(s *subject) bool {
	return s.verdict != Intact || !s.isOther && (j.opts.All || j.opts.Each)
}

// judged is what one block gave.
type judged struct {
	intact   []compare.Row
	findings []Finding
}

func (j *judge) judge(ctx context.Context, t *tally) error {
	t.story.compared = j.comparedLog
	for _, d := range j.Damage {
		if err := t.add(vaultFinding(d)); err != nil {
			return err
		}
	}
	if err := j.fetch(ctx); err != nil {
		return err
	}
	var done int64
	err := parallel.Map(ctx, parallel.Each(j.index.Blocks, (*compare.Block).LargestPack), j.judgeBlock, func(b *compare.Block, result judged) error {
		done += trail.BlockEntries
		j.opts.progress("judging", done, int64(len(j.index.Blocks))*trail.BlockEntries)
		for _, row := range result.intact {
			t.count(Intact, kindOf(b.Segment.Kind), row.Server, j.timeOf(row), j.runOf(b.Run()).Entry.RegisteredAt)
		}
		for _, f := range result.findings {
			if err := t.add(f); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return j.judgeLeftovers(ctx, t)
}

func (j *judge) judgeBlock(ctx context.Context, b *compare.Block) (result judged, err error) {
	var shown []subject
	result.intact = make([]compare.Row, 0, b.Len())
	for row := range j.index.Rows(b) {
		if s, ok := j.subjectOf(b, row); ok && j.isShown(&s) {
			shown = append(shown, s)
		} else if ok {
			result.intact = append(result.intact, row)
		}
	}
	if len(shown) > 0 {
		result.findings, err = j.findingsOf(ctx, b, shown)
	}
	return result, err
}

// judgeLeftovers gives a verdict to each entry that only the log has.
func (j *judge) judgeLeftovers(ctx context.Context, t *tally) error {
	lost, opens := mergeSpans(j.lost), slices.ContainsFunc(j.vault.Runs(), j.keys.Holds)
	return j.leftovers.eachUnclaimed(ctx, 0, j.leftovers.WithText, func(number int, left compare.Leftover) error {
		e, ev, log := left.Entry, left.Event(), j.logOf(number)
		if j.leavesOut(e, log) {
			return nil
		}
		at, _ := slices.BinarySearchFunc(lost, ev.Time, func(span event.Span, t event.Time) int { return cmp.Compare(span.To.Millis, t.Millis) })
		f := findingOf(e)
		f.SourceFile, f.Line = log.Name, ev.Line
		f.Verdict, f.Note = firstRule(leftoverRules, &leftoverFacts{
			isOther: e.Kind == event.Other, untimed: !ev.StatedTime().Valid, unplaced: !ev.Time.Valid && j.opts.Scope.timed(),
			unnamed: e.Record.Server == "" && len(j.opts.Scope.Servers) > 0, covered: j.readings.cover(ev, j.covered),
			lost: j.Lost || at < len(lost) && lost[at].Holds(ev.Time), repeats: j.index.Has(ev.Hash),
			pruned: j.Pruned.Valid && ev.Time.Valid && ev.Time.Millis <= j.Pruned.Millis,
		})
		if left.Anchor != match.None {
			f.addNote([]string{"its response", "its request"}[left.Half] + " is registered")
		}
		f.identify(event.Hash{}, e)
		f.describeLeftover(e, ev)
		if !opens {
			f.hideHashes()
		}
		return t.add(f)
	})
}

// mergeSpans returns disjoint spans, in order, that hold the same times.
func mergeSpans(spans []event.Span) (merged []event.Span) {
	spans = slices.DeleteFunc(spans, event.Span.IsZero)
	slices.SortFunc(spans, func(a, b event.Span) int { return cmp.Compare(a.From.Millis, b.From.Millis) })
	for _, span := range spans {
		if last := len(merged) - 1; last >= 0 && merged[last].Holds(span.From) {
			merged[last].Join(span)
		} else {
			merged = append(merged, span)
		}
	}
	return merged
}
