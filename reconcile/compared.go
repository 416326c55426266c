package reconcile

import (
	"context"
	"slices"

	"trailctl/ingest"
	"trailctl/internal/compare"
	"trailctl/internal/event"
	"trailctl/internal/match"
	"trailctl/internal/narrow"
)

// A comparedLog is the suspect log, matched against an audited vault.
type comparedLog struct {
	*auditedVault
	opts     *Options
	readings readings
	format1  format1Span
	audited  match.ID // the events before this id were audited; the rest were read only to match a log

	sources []ingest.Source
	logs    []*inputLog

	lines        narrow.List         // for each registered event in the scope, where its last log has it
	cut          map[match.ID]bool   // the log has the event with another cut
	demanded     narrow.List         // 1 for an event outside the scope that is judged too, because the log has another in its place
	lackedByCopy map[match.ID]int    // the events that one log has and a copy lacks, with the number of that copy
	forms        map[match.ID][]form // by the registered event that they are of

	leftovers            leftovers
	repeats              *match.Index // of the leftovers, so that one that several copies have is reported once
	newServers, newHosts statsByName  // of the leftovers that are not paired

	outOfScope int64
}

// An inputLog is one log of the suspect inputs.
type inputLog struct {
	*compare.Log
	source     int
	leftOver   bool // it has events that the trail lacks
	hasFormat1 bool
}

// A form is a second version of a registered call, or a registered event with another cut.
type form struct {
	compare.Link
	had bool // the log has this form
}

// compareLog reads the inputs, marks the registered events that they have, and pairs what is left on both sides.
// The caller closes the result.
func compareLog(ctx context.Context, a *auditedVault, opts *Options) (*comparedLog, error) {
	c := &comparedLog{
		auditedVault: a, opts: opts, readings: readingsOf(a.Runs, opts), format1: format1SpanOf(a.Runs), repeats: match.NewIndex(), audited: a.index.Len(),
		cut: map[match.ID]bool{},
	}
	if err := c.compare(ctx); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// close discards the temporary files.
func (c *comparedLog) close() { c.leftovers.Close() }

func (c *comparedLog) compare(ctx context.Context) error {
	reading := compare.Reading{
		Options: c.readings.main, Remember: true, KeepText: len(c.opts.Keys) > 0, Opens: c.opens, Offered: c.offered,
		Settled: func(l *compare.Log) error { return c.keepLeftovers(ctx, l) },
	}
	for _, in := range c.opts.Inputs {
		in.Alternatives, in.Finished = c.readings.alternatives, true // a fresh copy of an old log is no half-written one
		source, err := c.index.Read(ctx, in, reading)
		if err != nil {
			return err
		}
		c.sources = append(c.sources, source)
	}
	c.linkForms()
	c.compareCopies()
	if err := c.pair(ctx); err != nil {
		return err
	}
	return c.countUnpaired(ctx)
}

// opens reports whether blocks outside the scope are to be searched for an entry.
// It may have been registered with another time or server than it is read with now.
func (c *comparedLog) opens(e *event.Entry) bool {
	scope := &c.opts.Scope
	return !scope.isWhole() && c.mayBeInScope(e) && (len(scope.Servers) == 0 || !c.index.Has(e.First().Hash))
}

func (c *comparedLog) mayBeInScope(e *event.Entry) bool {
	return e.Request.Exists() && c.opts.Scope.mayHave(e, event.Request) || e.Response.Exists() && c.opts.Scope.mayHave(e, event.Response)
}

func (c *comparedLog) hasCopies(l *compare.Log) bool { return len(c.opts.Inputs) > 1 || l.OneOfSeveral }

// offered notes an entry's matches, or asks for it to wait until its log is settled, if it may be left over.
func (c *comparedLog) offered(l *compare.Log, e *event.Entry, tickets [2]match.Ticket) (wait bool, err error) {
	var matches [2]compare.Match
	for half, t := range tickets {
		if t.Waits() {
			return true, nil
		}
		matches[half].ID = l.Resolve(t)
	}
	if half, left := compare.LeftOver(e, matches); left && (matches[1-half].ID != match.None || c.mayBeInScope(e)) {
		return true, nil
	}
	c.note(l, e, matches)
	return false, nil
}

// note records where the log has an entry's registered events.
func (c *comparedLog) note(l *compare.Log, e *event.Entry, matches [2]compare.Match) {
	judged := false
	for half, m := range matches {
		if m.ID == match.None {
			judged = judged || e.Events()[half].Exists() && c.opts.Scope.mayHave(e, half)
			continue
		}
		judged = judged || c.index.Expected(m.ID)
		if m.ID < c.audited {
			c.lines.Set(int(m.ID), e.Events()[half].Line)
		}
		if m.Cut {
			c.cut[m.ID] = true
		}
		if c.hasCopies(l) {
			l.NoteSeen(m.ID, e.Stream)
		}
	}
	if !judged && e.Kind == event.Call && !c.opts.Scope.isWhole() {
		c.outOfScope++
	}
}

// isWanted reports whether a leftover event is to be judged. A request in the scope can have
// its response after the scope's end. The log may lack that response, but not have another
// in its place, so isWanted then marks the registered one as demanded.
func (c *comparedLog) isWanted(e *event.Entry, half int, anchor match.ID) bool {
	if anchor != match.None && c.index.Expected(anchor) {
		if own := c.partner(anchor); own != match.None {
			c.demanded.Set(int(own), 1)
			return true
		}
	}
	return c.opts.Scope.mayHave(e, half)
}

// leavesOut reports whether an entry that the trail lacks is no finding.
func (c *comparedLog) leavesOut(e *event.Entry, log *inputLog) bool {
	return c.opts.CallsOnly && e.Kind == event.Other || c.format1.skips(e, log)
}

// linkForms finds, for each registered event, the other forms of it that were registered later.
func (c *comparedLog) linkForms() {
	c.forms = map[match.ID][]form{}
	for _, link := range c.index.Links {
		original, found := c.index.Find(link.Of)
		if !found || original.Events[link.Of.Half] == match.None {
			continue
		}
		f := form{link, c.index.Matched(link.ID)}
		of := original.Events[link.Of.Half]
		if link.Kind == event.SecondVersion {
			other := c.index.Partner(link.ID)
			f.had = f.had || other != match.None && c.index.Matched(other)
			of = original.First()
		}
		c.forms[of] = append(c.forms[of], f)
	}
}

func (c *comparedLog) compareCopies() {
	if len(c.logs) < 2 {
		return
	}
	registered := map[event.Hash]bool{}
	for _, r := range c.Runs {
		for _, source := range r.Manifest.Sources {
			for _, sum := range append(source.Logs, source.SHA256) {
				registered[sum] = registered[sum] || r.Vouches()
			}
		}
	}
	copies := make([]compare.Copy, len(c.logs))
	for i, l := range c.logs {
		copies[i] = compare.Copy{Log: l.Log, Registered: registered[l.Sum] || registered[c.sources[l.source].SHA256]}
	}
	c.lackedByCopy = c.index.LackedByCopies(copies)
}

// lacks reports whether the log should have a registered event, and some copy of it does not.
func (c *comparedLog) lacks(id match.ID) bool {
	if id == match.None || len(c.opts.Inputs) == 0 || !c.isDue(id) {
		return false
	}
	if _, lacked := c.lackedByCopy[id]; c.index.Matched(id) && !lacked {
		return false
	}
	if slices.ContainsFunc(c.forms[id], func(f form) bool { return f.had }) {
		return false
	}
	// A second version stands for the whole call, and is listed under its request.
	if request := c.index.Partner(id); request != match.None && request < id {
		return !slices.ContainsFunc(c.forms[request], func(f form) bool { return f.had && f.Kind == event.SecondVersion })
	}
	return true
}

// isJudged reports whether a row is in the check, as itself or with the call that it is joined to.
func (c *comparedLog) isJudged(b *compare.Block, row compare.Row) bool {
	id := row.First()
	if b.Segment.Kind == event.Other && c.opts.CallsOnly && !c.joins.isOfCall(id) {
		return false
	}
	return c.isDue(id)
}

// isDue reports whether the log should have a registered event.
func (c *comparedLog) isDue(id match.ID) bool {
	return c.index.Expected(id) || c.demanded.At(int(id)) != 0
}
