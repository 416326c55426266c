package pipeline

import (
	"context"
	"fmt"
	"slices"

	"trailctl/ingest"
	"trailctl/internal/compare"
	"trailctl/internal/event"
	"trailctl/internal/match"
	"trailctl/internal/splunk"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
)

// A reader turns the inputs into the entries that are new.
type reader struct {
	vault   *vault.Folder
	options ingest.Options
	result  *Result
	batcher *batcher

	index        *compare.Index
	covered      event.Span       // the times of the earlier runs
	pruned       event.Time       // events up to this time are never stored again
	earlier      []trail.Source   // the inputs of the earlier runs, and then of this one
	sources      []trail.Source   // the inputs of this run
	alternatives []ingest.Options // the earlier runs' options, which may give an event another time than today's do
	moreInputs   bool             // another input follows, and may repeat what is stored now
}

// prepare learns what the earlier runs hold.
func (r *reader) prepare() (err error) {
	v := r.vault
	if r.pruned, err = v.PrunedTime(); err != nil {
		return err
	}
	for _, part := range v.Parts() {
		r.covered.Join(part.Past)
	}
	for _, run := range v.Runs() { // every run that changed the options is among them
		if reading := run.Manifest.Reading; !reading.Equal(r.options) && !slices.ContainsFunc(r.alternatives, reading.Equal) {
			r.alternatives = append(r.alternatives, reading)
		}
	}
	r.index = compare.NewIndex(v.Vault)
	return r.index.OpenVersions()
}

// readAll reads each input whole, and then pulls from Splunk.
func (r *reader) readAll(ctx context.Context, opts *Options) (err error) {
	if r.earlier, err = earlierSources(r.vault.Vault); err != nil {
		return err
	}
	for i, input := range opts.Inputs {
		r.moreInputs = i < len(opts.Inputs)-1 || opts.Splunk != nil
		file := newLogFile(input, r.earlier)
		source, err := r.readInput(ctx, input, file)
		if err != nil {
			return err
		}
		r.account(source, file)
	}
	r.moreInputs = false
	if opts.Splunk != nil {
		return r.pull(ctx, opts.Splunk, splunk.Nightly, opts.Pulled)
	}
	return nil
}

// earlierSources returns what the latest runs read, and every log with no times that was ever backfilled.
func earlierSources(v *vault.Vault) (sources []trail.Source, err error) {
	snapshot, err := latestSnapshot(v)
	if err != nil {
		return nil, err
	}
	err = v.Load(func(t *trail.Totals) bool {
		return t.Prefixes || snapshot > 0 && t.Last > snapshot && t.First <= snapshot+runsPerSnapshot
	})
	for _, run := range v.Runs() {
		sources = append(sources, run.Manifest.Sources...)
		if run.Number == snapshot {
			sources = append(sources, trail.Source{Recorded: run.Manifest.Recorded})
		}
	}
	return sources, err
}

// A snapshot is a run in which a follow stores its position in every file, and
// not only in those that grew. It makes one at least this often.
const runsPerSnapshot = 256

// latestSnapshot returns the number of the last snapshot, or 0.
func latestSnapshot(v *vault.Vault) (int, error) {
	return v.Latest(func(t *trail.Totals) bool { return t.Positions })
}

func (r *reader) finish() error {
	r.result.Doubts = append(r.result.Doubts, recorderGaps(r.sources, r.earlier[:len(r.earlier)-len(r.sources)])...)
	if r.result.Dropped > 0 {
		r.result.Doubts = append(r.result.Doubts,
			fmt.Sprintf("a recorder could not log %d calls, and nothing protects those; check its disk", r.result.Dropped))
	}
	return r.batcher.flush()
}

func (r *reader) readInput(ctx context.Context, input ingest.Input, file *logFile) (ingest.Source, error) {
	input.Content, input.Alternatives = file, r.alternatives
	// A new entry can turn out to be a second version, or to have been read before, so it
	// waits for the end of its log. The first log of an empty vault is stored at once.
	var first *compare.Log
	emptyVault := r.index.IsEmpty()
	return r.index.Read(ctx, input, compare.Reading{
		Options: r.options, Continues: true, KeepText: true, ByStream: !emptyVault && !file.coversNothing, Folder: r.vault.StagingPath(),
		Offered: func(l *compare.Log, e *event.Entry, tickets [2]match.Ticket) (wait bool, err error) {
			file.noteEntry(e)
			if first == nil {
				first = l
			}
			known := (tickets[0].Matched() || !e.Request.Exists()) && (tickets[1].Matched() || !e.Response.Exists())
			switch {
			case known || e.Skipped:
				return false, nil
			case r.isPruned(e):
				if e.Kind == event.Call {
					r.result.Pruned++
				}
				return false, nil
			case emptyVault && l == first:
				return false, r.store(l, trail.Entry{Entry: *e})
			}
			return true, nil
		},
		Settled: func(l *compare.Log) error { return r.settle(ctx, l, file) },
	})
}

// isPruned reports whether all of an entry is from a time that a prune order has removed.
func (r *reader) isPruned(e *event.Entry) bool {
	pruned := r.pruned.Valid
	for _, ev := range e.Events() {
		pruned = pruned && (!ev.Exists() || ev.Time.Valid && ev.Time.Millis <= r.pruned.Millis)
	}
	return pruned
}

// account adds an input that has been read to the result and the manifest.
func (r *reader) account(source ingest.Source, file *logFile) {
	if file.startsAlike != "" {
		r.result.Doubts = append(r.result.Doubts, fmt.Sprintf("%s has no times and starts like %s, which was read before. "+
			"Nothing says whether those calls were made again or only copied, so all were stored", source.Name, file.startsAlike))
	}
	if source.Idle && r.vault.Last() > 0 {
		source.Unrecognised = ""
	}
	stored := file.source(source)
	stored.Recorded = source.Recorded
	r.earlier, r.sources = append(r.earlier, stored), append(r.sources, stored)
	r.result.Sources = append(r.result.Sources, source)
	r.result.Read += source.Calls
	r.result.Skipped += source.Skipped
	r.result.Reasons = append(r.result.Reasons, source.Doubts()...)
}

// settle stores what is left over of a log.
func (r *reader) settle(ctx context.Context, l *compare.Log, file *logFile) error {
	wasRead := file.finishLog(l.Sum)
	left := func(use func(e *event.Entry, half int, matches [2]compare.Match) error) error {
		return l.Waiting(func(e *event.Entry, matches [2]compare.Match) error {
			for i, ev := range e.Events() {
				if ev.Exists() && matches[i].ID == match.None && wasRead(ev) {
					matches[i].ID = alreadyRead
				}
			}
			half, isLeft := compare.LeftOver(e, matches)
			if !isLeft {
				half = nothingLeft
			}
			return use(e, half, matches)
		})
	}
	versions, err := r.findVersions(ctx, l, file, left)
	if err != nil {
		return err
	}
	number := 0
	return left(func(e *event.Entry, half int, matches [2]compare.Match) error {
		of, changed := versions[number]
		number++
		if changed {
			e.Kind = event.SecondVersion
			return r.store(l, trail.Entry{Entry: *e, Of: of})
		}
		if err := r.storeCut(l, e, matches); err != nil || half == nothingLeft {
			return err
		}
		file.noteStored(e)
		if matches[1-half].ID != match.None {
			*e = e.Only(half)
		}
		return r.store(l, trail.Entry{Entry: *e})
	})
}

const (
	nothingLeft = -1             // in place of a half, when the trail has all of an entry
	alreadyRead = match.None - 1 // the match of an event with no time that an earlier run read
)

// storeCut stores an event that the trail has truncated and the log whole, or the
// reverse. It is linked to the registered one, and is not counted as a new call.
func (r *reader) storeCut(l *compare.Log, e *event.Entry, matches [2]compare.Match) error {
	for half, ev := range e.Events() {
		if !matches[half].Cut {
			continue
		}
		cut := event.Entry{
			Kind: event.Other, Stream: e.Stream, Origins: e.Origins, ID: e.ID, Request: *ev,
			Record: event.Record{Time: ev.StatedTime(), Server: e.Record.Server, Actor: e.Record.Actor, EventHash: ev.Hash},
		}
		if err := r.store(l, trail.Entry{Entry: cut, Of: r.index.RefOf(matches[half].ID)}); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) store(l *compare.Log, e trail.Entry) error {
	switch e.Kind {
	case event.Call:
		r.result.Added++
		r.result.Dropped += int64(e.Dropped)
		if !e.Record.Time.Valid {
			r.result.Untimed++
		}
	case event.Other:
		r.result.Others++
	case event.SecondVersion:
		r.result.noteVersion(l.Name, &e)
	}
	e.File = l.Name
	stored := r.batcher.add(&e)
	if r.moreInputs || l.OneOfSeveral {
		r.index.Adopt(l, stored, r.vault.Last()+1)
	}
	return r.batcher.sendIfFull(e.Kind)
}
