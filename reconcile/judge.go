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
	fetched map[match.ID]storedEntry  // the joined responses and second versions that findings show
}

// A peerKey groups the other events that an export's filter would keep or drop together.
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
			j.findPeers(log, c.logs[log].HasSeen)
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

// A judgedRow is a registered entry that gets a verdict, with the events that are joined to it.
type judgedRow struct {
	compare.Row
	facts
	run         *audit.Run // the least trusted that it has an event from
	joined      bool       // its response is an entry of its own
	version     match.ID   // of a second version, or None
	replacement replacement

	verdict Verdict
	note    string
}

// judgeRow gathers the facts about a row, and looks up its verdict. It reports false if the row gets no verdict of its own.
func (j *judge) judgeRow(b *compare.Block, row compare.Row) (s judgedRow, judged bool) {
	id, kind := row.First(), b.Segment.Kind
	s = judgedRow{Row: row, run: j.runOf(b.Run()), version: match.None, isOther: kind == event.Other}
	if j.isFaulty(b, row.Number) {
		s.fault = "damaged"
	}
	link, isForm := j.linked[id]
	other, joined := j.joins.other[id]
	switch {
	case s.fault != "":
	case row.Erased:
		if kind == event.SecondVersion || s.isOther && j.opts.CallsOnly || !j.hasInScope(&row) {
			return s, false
		}
		s.erased = true
	case kind == event.SecondVersion:
		original, found := j.index.Find(link.Of)
		judgedWithOriginal := found && j.index.Expected(original.First())
		if judgedWithOriginal || !j.hasInScope(&row) {
			return s, false
		}
		s.secondVersion = true
	case !j.isJudged(b, row), isForm && !j.index.Matched(id):
		return s, false
	case joined && s.isOther && j.index.Expected(other): // it is judged with its call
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
	s.late = s.late || s.joined && j.isLateResponse(other)
	s.covered = !j.view.Before.IsZero() && j.covered.Surrounds(t)
	if s.isOther && j.format1.holds(t) && !s.differs() { // format 1 could not store it, so a later run did
		s.late = false
		if s.run.Later {
			return s, false
		}
	}
	s.verdict, s.note = s.facts.verdict()
	if s.presence == notCompared && s.run.Later { // with no log, a run after the trusted time can only accuse
		return s, s.verdict == Corrupt || s.verdict == Modified || s.erased
	}
	return s, true
}

func (j *judge) hasInScope(row *compare.Row) bool {
	return j.opts.Scope.hasLabel(j.index.Time(row.First()), &row.Label)
}

// isLateResponse reports whether a response that was stored apart from its call is late, though the call may not be.
func (j *judge) isLateResponse(id match.ID) bool {
	t := j.index.Time(id)
	return j.view.IsLate(&j.runOf(j.index.BlockOf(id).Run()).Registration, t) && !j.format1.holds(t)
}

func (j *judge) timeOf(row compare.Row) event.Time {
	if row.Untimed {
		return event.Time{}
	}
	return j.index.Time(row.First())
}

func (j *judge) findPresence(s *judgedRow, isForm bool) {
	if len(j.opts.Inputs) == 0 || s.erased {
		return
	}
	has, lacks, lackedBy := false, false, anyLog
	s.presence = unchanged
	for _, id := range s.Events {
		switch {
		case id == match.None:
		case !isForm && j.lacks(id):
			lacks = true
			s.replacement = cmp.Or(s.replacement, j.leftovers.replacementOf(id))
			if log, byCopy := j.lackedByCopy[id]; byCopy {
				lackedBy = log
			}
		case j.cut[id]:
			has, s.presence = true, cutShort
		case j.index.Guessed(id):
			has = true
			s.presence = max(s.presence, guessed)
		default:
			has = has || j.index.Matched(id) && (lackedBy == anyLog || j.logs[lackedBy].HasSeen(id))
		}
	}
	switch {
	case !lacks:
	case has || s.replacement.found:
		s.presence = changed
	case lackedBy != anyLog:
		s.presence = absentFromCopy
	default:
		s.presence = absent
	}
	s.hasPeers = s.isOther && lacks && j.peers[lackedBy][peerKey{s.Method, s.Stream}]
}

// isShown reports whether a row must be read again for its finding. Most are only counted.
func (j *judge) isShown(s *judgedRow) bool {
	return s.verdict != Intact || !s.isOther && (j.opts.All || j.opts.Each)
}

// blockVerdicts are the verdicts on one block's rows.
type blockVerdicts struct {
	intact   []compare.Row
	findings []Finding
}

func (j *judge) judge(ctx context.Context, t *tally) error {
	for _, d := range j.Damage {
		if err := t.add(vaultFinding(d)); err != nil {
			return err
		}
	}
	if err := j.fetch(ctx); err != nil {
		return err
	}
	var done int64
	err := parallel.Map(ctx, parallel.Each(j.index.Blocks, (*compare.Block).LargestPack), j.judgeBlock, func(b *compare.Block, result blockVerdicts) error {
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

func (j *judge) judgeBlock(ctx context.Context, b *compare.Block) (result blockVerdicts, err error) {
	var shown []judgedRow
	result.intact = make([]compare.Row, 0, b.Len())
	for row := range j.index.Rows(b) {
		switch s, judged := j.judgeRow(b, row); {
		case !judged:
		case j.isShown(&s):
			shown = append(shown, s)
		default:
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
	lost, hasKey := mergeSpans(j.lost), slices.ContainsFunc(j.vault.Runs(), j.keys.Holds)
	return j.leftovers.eachUnclaimed(ctx, 0, j.leftovers.WithText, func(number int, left compare.Leftover) error {
		e, ev, log := left.Entry, left.Event(), j.logOf(number)
		if j.leavesOut(e, log) {
			return nil
		}
		f := findingOf(e)
		f.SourceFile, f.Line = log.Name, ev.Line
		f.Verdict, f.Note = firstRule(leftoverRules, &leftoverFacts{
			isOther:  e.Kind == event.Other,
			untimed:  !ev.StatedTime().Valid,
			unplaced: !ev.Time.Valid && j.opts.Scope.timed(),
			unnamed:  e.Record.Server == "" && len(j.opts.Scope.Servers) > 0,
			covered:  j.readings.cover(ev, j.covered),
			pruned:   j.Pruned.Valid && ev.Time.Valid && ev.Time.Millis <= j.Pruned.Millis,
			lost:     j.Lost || anyHolds(lost, ev.Time),
			repeats:  j.index.Has(ev.Hash),
		})
		if left.Anchor != match.None {
			f.addNote([]string{"its response", "its request"}[left.Half] + " is registered")
		}
		f.identify(event.Hash{}, e)
		f.describeLeftover(e, ev)
		if !hasKey {
			f.hideHashes()
		}
		return t.add(f)
	})
}

// anyHolds reports whether one of the spans, as mergeSpans returns them, holds t.
func anyHolds(spans []event.Span, t event.Time) bool {
	i, _ := slices.BinarySearchFunc(spans, t, func(span event.Span, t event.Time) int { return cmp.Compare(span.To.Millis, t.Millis) })
	return i < len(spans) && spans[i].Holds(t)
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
