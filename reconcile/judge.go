package reconcile

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"trailctl/ingest"
	"trailctl/internal/trail"
	"trailctl/seal"
)

// eachBlock works on the blocks in parallel, and uses the results in order.
func eachBlock[T any](ctx context.Context, c *check, work func(context.Context, int) (T, error), use func(int, T) error) error {
	numbers := func(yield func(int) bool) {
		for n := 0; n < len(c.blocks) && yield(n); n++ {
		}
	}
	return inOrder(ctx, numbers, func(n int) int64 { return c.blocks[n].largestPack() }, work, func(n int, done T) error {
		if c.blocks[n].last {
			c.blocks[n].segment.Close()
		}
		return use(n, done)
	})
}

// judgeTrail gives each registered call in the scope its verdict.
func (c *check) judgeTrail(ctx context.Context) error {
	if c.Each && slices.ContainsFunc(c.runs, func(r *run) bool { return r.Manifest.CheckpointOnly }) {
		c.tally.notef("Some runs were made --checkpoint-only. Their calls have no documents for --each to look up.")
	}
	total := int64(len(c.blocks)) * trail.BlockCalls
	return eachBlock(ctx, c, c.judgeBlock, func(n int, findings []Finding) error {
		b := c.blocks[n]
		c.progress("judging", int64(n+1)*trail.BlockCalls, total)
		for row := range b.slots {
			if s := &b.slots[row]; s.judged() && !c.shown(b, s) {
				c.tally.count(Intact, c.index.facts.list[s.facts].server, s.time.time(), b.run.entry.RegisteredAt)
			}
		}
		for _, f := range findings {
			if err := c.tally.add(f); err != nil {
				return err
			}
		}
		return nil
	})
}

// shown reports whether a call needs its row read again. Most are only counted.
func (c *check) shown(b *block, s *slot) bool {
	verdict, _ := c.witness.unchanged(&b.run.standing, s.time.time())
	return s.judged() && (c.All || c.Each || verdict != Intact || s.has(faulty|guessed) || c.differs(s))
}

func (c *check) differs(s *slot) bool { return len(c.inputs) > 0 && s.open() }

func (c *check) judgeBlock(ctx context.Context, n int) ([]Finding, error) {
	b := c.blocks[n]
	var rows []int
	for row := range b.slots {
		if c.shown(b, &b.slots[row]) {
			rows = append(rows, row)
		}
	}
	if len(rows) == 0 {
		return nil, nil
	}
	in, err := b.reread()
	if err != nil {
		return nil, err
	}
	key := &revealer{b.segment.Events(b.number, seal.NewOpener(c.Keys...)), shownBytesPerBlock}
	findings := make([]Finding, len(rows))
	var changed []trail.Call // as the log has them
	var changedAt []int
	for i, row := range rows {
		f, call, s, partner := &findings[i], &in.calls[row], &b.slots[row], c.partner(refOf(n, row))
		*f = Finding{Record: call.Record, DocHash: call.DocHash.String(), RegisteredRoot: call.Root.String(), SourceFile: call.Source, Line: call.Line}
		f.RecomputedRoot = f.RegisteredRoot
		b.run.describe(f)
		found := c.compare(f, b.run, call, s, partner)
		if s.has(faulty) {
			f.Verdict, f.Note, f.RecomputedRoot = Corrupt, in.faults[row], in.roots[row].String()
		} else if found != nil {
			changed, changedAt = append(changed, trail.Call{Record: *found, Randomness: call.Randomness}), append(changedAt, i)
		}
		if len(c.Keys) > 0 && c.differs(s) && !s.has(faulty) {
			key.reveal(f, call, s, partner)
		}
	}
	roots, _, err := trail.Roots(changed)
	for i, root := range roots {
		findings[changedAt[i]].RecomputedRoot = root.String()
	}
	if err != nil || !c.Each || b.run.Manifest.CheckpointOnly {
		return findings, err
	}
	var lookups errgroup.Group
	lookups.SetLimit(lookupsInFlight)
	for i, row := range rows {
		lookups.Go(func() error {
			lower(&findings[i], c.witness.ask(ctx, "the call's own document", in.calls[row].DocHash, in.calls[row].Root))
			return ctx.Err()
		})
	}
	return findings, lookups.Wait()
}

// lower applies the standing of a call's own document, which can never raise a verdict.
func lower(f *Finding, own standing) {
	switch {
	case own.disregarded || own.verdict == Intact:
	case !f.Verdict.Tampering():
		f.Verdict, f.Note = own.verdict, own.note
	default:
		f.addNote(own.note)
	}
}

// compare sets a registered call's verdict. It returns the log's record of the call, if that differs.
func (c *check) compare(f *Finding, r *run, call *trail.Call, s *slot, partner *stray) (found *ingest.Record) {
	inLog := s.has(metRequest | metResponse)
	if partner != nil {
		f.SourceFile, f.Line = c.inputs[partner.input].name, partner.line
	} else if inLog || s.has(lackedByCopy) {
		f.SourceFile, f.Line = c.inputs[s.input].name, int64(s.line)
	}
	switch {
	case !c.differs(s):
		f.Verdict, f.Note = c.witness.unchanged(&r.standing, call.Record.Time)
		if r.unregistered && r.verdict == Unverified && inLog && !c.Trust.Before.IsZero() && c.covered.Surrounds(call.Record.Time) {
			f.Verdict, f.Note = Inserted, "within the span that was covered before --trust-before, and "+r.note
		}
		if s.has(guessed) && !f.Verdict.Tampering() {
			f.Verdict, f.Note = Unverified, "identical events with no time are in inputs that overlap, so this call may be in none; reconcile each copy alone"
		}
		return nil
	case s.has(extended):
		f.Verdict, f.Note = Unverified, "the event was cut short when it was registered; the log's whole text begins with it, and nothing vouches for the rest"
	case partner != nil && partner.cutBySplunk():
		f.Verdict, f.Note = Unverified, "the log's event is cut short at Splunk's length limit; reconcile the host's own log"
	case partner != nil || inLog:
		found, f.Changes = c.changes(call, s, partner)
		f.Verdict, f.Note = Modified, describeChange(call, s, partner, f.Changes)
	case s.has(lackedByCopy):
		f.Verdict, f.Note = Missing, "this input lacks the call, and another input that covers the same stretch has it"
	default:
		f.Verdict, f.Note = Missing, "registered, and not in the log"
	}
	if f.Verdict == Missing && slices.ContainsFunc(c.inputs, func(in *input) bool { return in.incomplete }) {
		f.addNote("an input is incomplete, so export it again")
	}
	if r.verdict != Intact {
		f.Verdict, f.Note = r.verdict, r.note+"; the log does not have the call as the vault has it"
	}
	return found
}

// judgeStrays gives a verdict to each call that only the log has.
func (c *check) judgeStrays(ctx context.Context) error {
	lost := mergeSpans(c.lost)
	for _, s := range c.strays {
		if s.paired || c.Scope.excludes(s.half().Time, s.record.Server) {
			continue
		}
		if c.answersWhatCameBefore(s) {
			c.tally.Skipped++
			continue
		}
		f := Finding{Record: s.record, SourceFile: c.inputs[s.input].name, Line: s.line}
		f.Verdict, f.Note = c.judgeStray(s, lost)
		if s.anchor != nil {
			f.addNote([]string{"its request", "its response"}[s.anchor.ref.half()] + " is registered")
		}
		if err := cmp.Or(ctx.Err(), c.tally.add(f)); err != nil {
			return err
		}
	}
	return nil
}

// answersWhatCameBefore reports whether a stray is a bare error or an empty
// result in its input's first minute: the answer to a ping, say, that the export cut off.
func (c *check) answersWhatCameBefore(s *stray) bool {
	t := s.half().Time
	return s.doubtful && s.anchor == nil && t.Valid && t.UTC().Sub(c.inputs[s.input].span.From.UTC()) < time.Minute
}

func (c *check) judgeStray(s *stray, lost []trail.Span) (Verdict, string) {
	t := s.half().Time
	i, _ := slices.BinarySearchFunc(lost, t, func(span trail.Span, t ingest.Time) int { return cmp.Compare(span.To.Millis, t.Millis) })
	switch {
	case !t.Valid && c.Scope.timed():
		return Uncovered, "it has no time, so the scope cannot place it; reconcile without --since and --until"
	case !t.Valid:
		return Uncovered, "not in the trail, and it has no time"
	case !c.covered.Holds(t):
		return Uncovered, "not in the trail, and outside the span that the trail covers"
	case i < len(lost) && lost[i].Holds(t):
		return Unverified, "not in the vault, which has lost calls from this time"
	case !c.Scope.hasServer(s.record.Server):
		return Uncovered, "not in the trail, and it names no server, so the scope cannot place it"
	case s.doubtful:
		return Uncovered, "a response whose request is not in the log; it may answer something other than a tool call"
	case s.cutBySplunk():
		return Unverified, "the event is cut short at Splunk's length limit; reconcile the host's own log"
	case c.repeats(s):
		return Inserted, "a repeat of a registered call"
	}
	return Inserted, "not in the trail, though the trail covers its time"
}

// mergeSpans returns disjoint spans, in order, that hold the same times.
func mergeSpans(spans []trail.Span) (merged []trail.Span) {
	spans = slices.DeleteFunc(spans, trail.Span.IsZero)
	slices.SortFunc(spans, func(a, b trail.Span) int { return cmp.Compare(a.From.Millis, b.From.Millis) })
	for _, span := range spans {
		if last := len(merged) - 1; last >= 0 && merged[last].Holds(span.From) {
			merged[last].Join(span)
		} else {
			merged = append(merged, span)
		}
	}
	return merged
}
