package reconcile

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"trailctl/ingest"
	"trailctl/internal/compare"
	"trailctl/internal/event"
	"trailctl/internal/match"
	"trailctl/internal/parallel"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/reconcile/internal/audit"
	"trailctl/seal"
)

// A storedEntry is an entry of the vault, with its events if a key opens them.
type storedEntry struct {
	trail.Entry
	unopened error // why its events could not be read
}

// fetch reads the joined responses and the second versions that findings will show.
func (j *judge) fetch(ctx context.Context) error {
	wanted := map[*compare.Block]map[match.ID]bool{}
	want := func(id match.ID) {
		b := j.index.BlockOf(id)
		if wanted[b] == nil {
			wanted[b] = map[match.ID]bool{}
		}
		wanted[b][id] = true
	}
	for _, b := range j.index.Blocks {
		if len(j.joins.other)+len(j.forms) == 0 || b.Segment.Kind != event.Call {
			continue
		}
		for row := range j.index.Rows(b) {
			s, judged := j.judgeRow(b, row)
			if !judged || !j.isShown(&s) {
				continue
			}
			if s.joined {
				want(s.Events[event.Response])
			}
			if s.version != match.None {
				want(s.version)
			}
		}
	}
	j.fetched = map[match.ID]storedEntry{}
	return parallel.Map(ctx, parallel.Each(slices.Collect(maps.Keys(wanted)), (*compare.Block).LargestPack),
		func(_ context.Context, b *compare.Block) (map[match.ID]storedEntry, error) {
			in, err := j.reread(b)
			if err != nil {
				return nil, err
			}
			found, events := map[match.ID]storedEntry{}, b.Events(j.keys)
			for row := range j.index.Rows(b) {
				if wanted[b][row.First()] {
					stored := j.open(events, &in.Entries[row.Number])
					// Copies, so that the rest of the pack can be freed.
					stored.Request.Raw, stored.Response.Raw = bytes.Clone(stored.Request.Raw), bytes.Clone(stored.Response.Raw)
					found[row.First()] = stored
				}
			}
			return found, nil
		},
		func(_ *compare.Block, found map[match.ID]storedEntry) error {
			maps.Copy(j.fetched, found)
			return nil
		})
}

func (j *judge) open(reader *vault.EventReader, e *trail.Entry) storedEntry {
	stored := storedEntry{Entry: *e}
	if !j.keys.IsEmpty() {
		var events trail.Events
		events, stored.unopened = reader.Of(e)
		stored.Request.Raw, stored.Response.Raw = events[event.Request], events[event.Response]
	}
	return stored
}

// A byteBudget is how many more bytes of events the findings of one block may show.
type byteBudget struct{ originals, changes int }

const shownBytesPerBlock = 32 << 20

// findingsOf reads a block again, and writes out the findings of some of its rows.
func (j *judge) findingsOf(ctx context.Context, b *compare.Block, rows []judgedRow) ([]Finding, error) {
	in, err := j.reread(b)
	if err != nil {
		return nil, err
	}
	findings, events, budget := make([]Finding, len(rows)), b.Events(j.keys), byteBudget{shownBytesPerBlock, shownBytesPerBlock}
	changed := make([]trail.Entry, 0, len(rows)) // as the log has them
	var changedAt []int
	for i := range rows {
		s, f := &rows[i], &findings[i]
		stored := storedEntry{Entry: in.Entries[s.Number]}
		if s.fault != "" {
			s.fault = in.Faults[s.Number]
		} else if s.showsEvents() {
			stored = j.open(events, &stored.Entry)
		}
		var found *event.Record
		if *f, found, err = j.describe(ctx, s, &stored, &budget); err != nil {
			return nil, err
		}
		switch {
		case stored.Kind == event.Other:
		case s.fault != "":
			f.RecomputedRoot = in.Roots[s.Number].String()
		case found != nil:
			changed = append(changed, trail.Entry{Record: *found, Randomness: stored.Randomness})
			changedAt = append(changedAt, i)
		}
		if !j.keys.Holds(b.Run()) {
			f.hideHashes()
		}
	}
	roots, _, err := trail.Roots(changed)
	for i, root := range roots {
		findings[changedAt[i]].RecomputedRoot = root.String()
	}
	if err != nil || !j.opts.Each || b.Run().Manifest.CheckpointOnly || b.Segment.Kind != event.Call {
		return findings, err
	}
	return findings, j.lookUpDocuments(ctx, in.Entries, rows, findings)
}

// lookUpDocuments asks the registry for the own document of each row, and applies the answer to its finding.
func (j *judge) lookUpDocuments(ctx context.Context, entries []trail.Entry, rows []judgedRow, findings []Finding) error {
	var lookups errgroup.Group
	lookups.SetLimit(audit.LookupsInFlight)
	for i, s := range rows {
		lookups.Go(func() error {
			if e := &entries[s.Number]; !e.Erased {
				findings[i].applyDocument(j.view.Ask(ctx, "the call's own document", e.DocHash, e.Root))
			}
			return ctx.Err()
		})
	}
	return lookups.Wait()
}

// describe writes out one row's finding. It also returns the record as the log has it, if that differs.
func (j *judge) describe(ctx context.Context, s *judgedRow, stored *storedEntry, budget *byteBudget) (f Finding, found *event.Record, err error) {
	if response, ok := j.fetched[s.Events[event.Response]]; ok && s.joined {
		stored.Answer(&response.Entry.Entry)
		stored.unopened = errors.Join(stored.unopened, response.unopened)
	}
	var theirs *event.Entry
	var left compare.Leftover
	differ := [2]bool{j.lacks(s.Events[event.Request]), j.lacks(s.Events[event.Response])}
	if s.replacement.found {
		if left, err = j.leftovers.WithText(s.replacement.number); err != nil {
			return Finding{}, nil, err
		}
		theirs = left.Entry
	} else if version, ok := j.fetched[s.version]; ok && !s.differs() {
		theirs = &version.Entry.Entry
		for half, ev := range stored.Events() {
			differ[half] = theirs.Events()[half].Exists() && (ev.Hash != theirs.Events()[half].Hash || half == version.Of.Half)
		}
	}
	if s.replacement.found && isCutOf(theirs, &stored.Entry.Entry, differ) {
		s.presence = cutShort
	}

	f = findingOf(&stored.Entry.Entry)
	f.Verdict, f.Note = s.facts.verdict()
	f.setRegistration(s.run.WithStatus(ctx))
	if stored.Kind != event.Other && !stored.Erased {
		f.DocHash, f.RegisteredRoot, f.RecomputedRoot = stored.DocHash.String(), stored.Root.String(), stored.Root.String()
	}
	j.locate(&f, s, stored, left)
	if s.fault == "" && (s.presence == changed || theirs != nil && s.presence != cutShort) {
		var note string
		found, f.Changes, note = changesOf(&stored.Entry.Entry, theirs, differ)
		f.Note = joinNotes(note, f.Note)
	}
	if s.fault == "" && !s.secondVersion && s.registration.State == audit.Confirmed {
		f.findCauseFacts(s, &stored.Entry.Entry, differ)
	}
	if f.Verdict == Missing && slices.ContainsFunc(j.sources, func(s ingest.Source) bool { return len(s.Incomplete) > 0 }) {
		f.addNote("an input is incomplete, so export it again")
	}
	if !j.keys.IsEmpty() && s.fault == "" && s.showsEvents() {
		f.reveal(stored, theirs, differ, budget)
	}
	f.identify(stored.Leaf, theirs)
	return f, found, nil
}

// showsEvents reports whether a key shows the row's events in its finding.
func (s *judgedRow) showsEvents() bool {
	return s.differs() || s.secondVersion || s.verdict == Inserted
}

// findCauseFacts notes how the log differs from a sound, registered entry.
func (f *Finding) findCauseFacts(s *judgedRow, registered *event.Entry, differ [2]bool) {
	f.causeFacts.absent = s.presence == absent
	f.causeFacts.sameRecord = s.replacement.found && len(f.Changes) > 0 && !slices.ContainsFunc(f.Changes, namesAField)
	for half, ev := range registered.Events() {
		if differ[half] && !s.replacement.found {
			f.causeFacts.lacked.Add(ev.Time)
		}
	}
}

// isCutOf reports whether the log's event is the registered one, cut at a multiple of Splunk's
// default limit. It needs both texts, and so a key. The default limit itself is matched by hash.
func isCutOf(theirs, ours *event.Entry, differ [2]bool) bool {
	if differ[event.Request] == differ[event.Response] {
		return false
	}
	const slack = utf8.UTFMax - 1 // a character that the limit would split is dropped
	cut, whole := theirs.First().Raw, ours.Events()[slices.Index(differ[:], true)].Raw
	endsAtLimit := len(cut)+slack >= event.SplunkCut && (len(cut)+slack)%event.SplunkCut <= slack
	return endsAtLimit && len(whole) > len(cut) && bytes.HasPrefix(whole, cut)
}

// locate says where the entry is in the suspect log or, if no input has it, where it was backfilled from.
func (j *judge) locate(f *Finding, s *judgedRow, stored *storedEntry, left compare.Leftover) {
	f.SourceFile, f.Line = stored.File, stored.Columns.Line
	if s.replacement.found {
		f.SourceFile, f.Line = j.logOf(s.replacement.number).Name, left.Event().Line
		return
	}
	for _, id := range [...]match.ID{s.Events[event.Response], s.Events[event.Request], s.version} {
		if id == match.None {
			continue
		}
		if log, lacked := j.lackedByCopy[id]; lacked && j.lacks(id) {
			f.SourceFile, f.Line = j.logs[log].Name, 0
			return
		}
		if j.index.Matched(id) && id < j.audited {
			f.SourceFile, f.Line = j.logs[j.index.LastLog(id)-1].Name, j.lines.At(int(id))
		}
	}
}

// reveal adds an entry's registered events to its finding, and what changed inside them.
func (f *Finding) reveal(stored *storedEntry, theirs *event.Entry, differ [2]bool, budget *byteBudget) {
	if errors.Is(stored.unopened, seal.ErrWrongKey) {
		f.addNote("no --key opens its events")
		return
	} else if stored.unopened != nil {
		f.addNote("its events cannot be shown: " + stored.unopened.Error())
		return
	}
	events := trail.EventsOf(&stored.Entry.Entry)
	if size := len(events[0]) + len(events[1]); size <= budget.originals {
		f.Original = stringsOf(events.Texts())
		budget.originals -= size
	} else {
		f.addNote("its events are too large to show here; export --key writes them")
	}
	if theirs == nil || len(f.Changes) == 0 {
		return
	}
	if theirs.First().Raw == nil || budget.changes <= 0 {
		f.addNote("too many events changed to compare them all; narrow the scope to see inside this one")
		return
	}
	for half, root := range []string{"$", "response $"} {
		if found := counterpart(&stored.Entry.Entry, theirs, half); differ[half] && found.Exists() {
			changes := diffEvents(root, events[half], found.Raw)
			f.Changes = append(f.Changes, changes...)
			budget.changes -= sizeOf(changes)
		}
	}
}

func sizeOf(changes []Change) (size int) {
	for _, c := range changes {
		size += len(c.Field)
		for _, value := range [...]*string{c.Registered, c.Found} {
			if value != nil {
				size += len(*value)
			}
		}
	}
	return size
}

func stringsOf(events []trail.EventText) (texts []string) {
	for _, text := range events {
		texts = append(texts, string(text))
	}
	return texts
}
