package reconcile

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"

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
	unopened error
}

// fetch reads the joined responses and the second versions that findings will show.
func (j *judge) fetch(ctx context.Context) error {
	wanted := map[*compare.Block]map[match.ID]bool{}
	for _, b := range j.index.Blocks {
		if len(j.joins.other)+len(j.forms) == 0 || b.Segment.Kind != event.Call {
			continue
		}
		for row := range j.index.Rows(b) {
			s, judged := j.subjectOf(b, row)
			for i, id := range [...]match.ID{s.Events[event.Response], s.version} {
				if judged && j.isShown(&s) && id != match.None && (i > 0 || s.joined) {
					holder := j.index.BlockOf(id)
					if wanted[holder] == nil {
						wanted[holder] = map[match.ID]bool{}
					}
					wanted[holder][id] = true
				}
			}
		}
	}
	j.fetched = map[match.ID]storedEntry{}
	return parallel.Map(ctx, parallel.Each(slices.Collect(maps.Keys(wanted)), (*compare.Block).LargestPack),
		func(_ context.Context, b *compare.Block) (map[match.ID]storedEntry, error) {
			in, err := j.reread(b)
			found, events := map[match.ID]storedEntry{}, b.Events(j.keys)
			for row := range j.index.Rows(b) {
				if err == nil && wanted[b][row.First()] {
					stored := j.open(events, &in.Entries[row.Number])
					stored.Request.Raw, stored.Response.Raw = bytes.Clone(stored.Request.Raw), bytes.Clone(stored.Response.Raw)
					found[row.First()] = stored
				}
			}
			return found, err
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

// A room is how many more bytes of events the findings of one block may show.
type room struct{ originals, changes int }

const shownBytesPerBlock = 32 << 20

// findingsOf reads a block again, and writes out the findings of some of its rows.
func (j *judge) findingsOf(ctx context.Context, b *compare.Block, subjects []subject) ([]Finding, error) {
	in, err := j.reread(b)
	if err != nil {
		return nil, err
	}
	findings, events, room := make([]Finding, len(subjects)), b.Events(j.keys), room{shownBytesPerBlock, shownBytesPerBlock}
	changed := make([]trail.Entry, 0, len(subjects)) // as the log has them
	var changedAt []int
	for i := range subjects {
		s, f := &subjects[i], &findings[i]
		stored := storedEntry{Entry: in.Entries[s.Number]}
		if s.fault != "" {
			s.fault = in.Faults[s.Number]
		} else if s.showsEvents() {
			stored = j.open(events, &stored.Entry)
		}
		if *f, err = j.describe(ctx, s, &stored, &room); err != nil {
			return nil, err
		}
		switch {
		case stored.Kind == event.Other:
		case s.fault != "":
			f.RecomputedRoot = in.Roots[s.Number].String()
		case f.found != nil:
			changed, changedAt = append(changed, trail.Entry{Record: *f.found, Randomness: stored.Randomness}), append(changedAt, i)
		}
		if f.found = nil; !j.keys.Holds(b.Run()) {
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
	var lookups errgroup.Group
	lookups.SetLimit(audit.LookupsInFlight)
	for i, s := range subjects {
		lookups.Go(func() error {
			if e := &in.Entries[s.Number]; !e.Erased {
				findings[i].lower(j.view.Ask(ctx, "the call's own document", e.DocHash, e.Root))
			}
			return ctx.Err()
		})
	}
	return findings, lookups.Wait()
}

// describe writes out one subject's finding.
func (j *judge) describe(ctx context.Context, s *subject, stored *storedEntry, room *room) (Finding, error) {
	if response, ok := j.fetched[s.Events[event.Response]]; ok && s.joined {
		stored.Answer(&response.Entry.Entry)
		stored.unopened = errors.Join(stored.unopened, response.unopened)
	}
	var theirs *event.Entry
	var left compare.Leftover
	differ := [2]bool{j.lacks(s.Events[event.Request]), j.lacks(s.Events[event.Response])}
	if s.partner.found {
		var err error
		if left, err = j.leftovers.WithText(s.partner.number); err != nil {
			return Finding{}, err
		}
		theirs = left.Entry
	} else if version, ok := j.fetched[s.version]; ok && !s.differs() {
		theirs = &version.Entry.Entry
		for half, ev := range stored.Events() {
			differ[half] = theirs.Events()[half].Exists() && (ev.Hash != theirs.Events()[half].Hash || half == version.Of.Half)
		}
	}
	if s.partner.found && isCutOf(theirs, &stored.Entry.Entry, differ) {
		s.presence = cutShort
	}

	f := findingOf(&stored.Entry.Entry)
	f.Verdict, f.Note = s.facts.verdict()
	f.describe(s.run.Described(ctx))
	if stored.Kind != event.Other && !stored.Erased {
		f.DocHash, f.RegisteredRoot, f.RecomputedRoot = stored.DocHash.String(), stored.Root.String(), stored.Root.String()
	}
	j.locate(&f, s, stored, left)
	if s.fault == "" && (s.presence == changed || theirs != nil && s.presence != cutShort) {
		var note string
		f.found, f.Changes, note = changesOf(&stored.Entry.Entry, theirs, differ)
		f.Note = joinNotes(note, f.Note)
	}
	if s.fault == "" && !s.secondVersion && s.registration.State == audit.Confirmed {
		f.findClues(s, &stored.Entry.Entry, differ)
	}
	if f.Verdict == Missing && slices.ContainsFunc(j.sources, func(s ingest.Source) bool { return len(s.Incomplete) > 0 }) {
		f.addNote("an input is incomplete, so export it again")
	}
	if !j.keys.IsEmpty() && s.fault == "" && s.showsEvents() {
		f.reveal(stored, theirs, differ, room)
	}
	f.identify(stored.Leaf, theirs)
	return f, nil
}

// showsEvents reports whether a key shows the subject's events in its finding.
func (s *subject) showsEvents() bool { return s.differs() || s.secondVersion || s.verdict == Inserted }

// findClues notes how the log differs from a sound, registered entry.
func (f *Finding) findClues(s *subject, registered *event.Entry, differ [2]bool) {
	f.clues.absent = s.presence == absent
	f.clues.sameRecord = s.partner.found && len(f.Changes) > 0 && !slices.ContainsFunc(f.Changes, namesAField)
	for half, ev := range registered.Events() {
		if differ[half] && !s.partner.found {
			f.clues.lacked.Add(ev.Time)
		}
	}
}

// isCutOf reports whether the log's event is the start of the registered one, up to a
// limit that Splunk can be set to. Only a key shows that for a limit other than its default.
func isCutOf(theirs, ours *event.Entry, differ [2]bool) bool {
	cut, half := theirs.First().Raw, slices.Index(differ[:], true)
	return differ[0] != differ[1] && len(cut) >= event.SplunkCut-3 && (len(cut)+3)%event.SplunkCut <= 3 &&
		len(ours.Events()[half].Raw) > len(cut) && bytes.HasPrefix(ours.Events()[half].Raw, cut)
}

// locate says where the entry is in the suspect log or, if no input has it, where it was backfilled from.
func (j *judge) locate(f *Finding, s *subject, stored *storedEntry, left compare.Leftover) {
	f.SourceFile, f.Line = stored.File, stored.Columns.Line
	if s.partner.found {
		f.SourceFile, f.Line = j.logOf(s.partner.number).Name, left.Event().Line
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
func (f *Finding) reveal(stored *storedEntry, theirs *event.Entry, differ [2]bool, room *room) {
	if errors.Is(stored.unopened, seal.ErrWrongKey) {
		f.addNote("no --key opens its events")
		return
	} else if stored.unopened != nil {
		f.addNote("its events cannot be shown: " + stored.unopened.Error())
		return
	}
	events := trail.EventsOf(&stored.Entry.Entry)
	if size := len(events[0]) + len(events[1]); size <= room.originals {
		f.Original, room.originals = stringsOf(events.Texts()), room.originals-size
	} else {
		f.addNote("its events are too large to show here; export --key writes them")
	}
	if theirs == nil || len(f.Changes) == 0 {
		return
	}
	if theirs.First().Raw == nil || room.changes <= 0 {
		f.addNote("too many events changed to compare them all; narrow the scope to see inside this one")
		return
	}
	for half, root := range []string{"$", "response $"} {
		if found := counterpart(&stored.Entry.Entry, theirs, half); differ[half] && found.Exists() {
			changes := diffEvents(root, events[half], found.Raw)
			f.Changes, room.changes = append(f.Changes, changes...), room.changes-sizeOf(changes)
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
