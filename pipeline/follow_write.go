package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"trailctl/ingest"
	"trailctl/internal/event"
	"trailctl/internal/splunk"
	"trailctl/internal/tail"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
)

// A followWriter makes a follow's runs.
type followWriter struct {
	*Follower
	vault *vault.Folder
	logs  *tail.Set

	last     int             // the vault's last run, as far as it knows
	earlier  []trail.Source  // what tells whether a log with no times was read before
	recorded []ingest.Series // the recorders' lines that were seen
	hasCalls bool

	// unknown counts, for each log, the other events before its first call. A log's
	// count is -1 once it has had a call, or the warning that it has none.
	unknown map[string]int64

	lastRun, lastSnapshot, lastThoroughPull time.Time
	snapshot                                int // the last run with all positions
}

func (f *Follower) newWriter(ctx context.Context, v *vault.Folder, total trail.Summary) (*followWriter, error) {
	n, err := beginChecked(ctx, v, &f.opts.Options)
	if err != nil {
		return nil, err
	}
	defer n.close()
	f.monitor.noteSetAside(n.SetAside)
	f.sender.noteTimes(n.manifest.Registered)
	w := &followWriter{Follower: f, vault: v, last: total.Last, hasCalls: total.Entries[event.Call] > 0, unknown: map[string]int64{}}
	if w.earlier, err = earlierSources(v.Vault); err != nil {
		return nil, err
	}
	snapshot, err := latestSnapshot(v.Vault)
	if err != nil {
		return nil, err
	}
	var positions []trail.Source
	since := time.Now()
	for _, run := range v.Runs() {
		if run.Number == snapshot {
			since = run.Manifest.CreatedAt
		}
		if run.Number >= snapshot {
			positions = append(positions, run.Manifest.Sources...)
		}
	}
	w.logs = tail.New(f.opts.Paths, f.ownFiles(v), since, f.opts.Every)
	w.logs.ResumeFrom(positions)
	w.recorded = latestSeries(w.earlier)
	w.earlier = slices.DeleteFunc(w.earlier, func(s trail.Source) bool { return s.Followed != nil })
	f.closers = append(f.closers, w.logs.Close)
	return w, nil
}

// errReadAgain means that a step must start again: one log failed and the others
// should be read without it, or another command has added a run.
var errReadAgain = errors.New("the logs must be read again")

// tick stores what is new. A failure is reported, and the next tick reads the same again.
func (w *followWriter) tick(ctx context.Context) error {
	w.monitor.noteBehind(storing)
	err := errReadAgain
	for errors.Is(err, errReadAgain) && ctx.Err() == nil {
		err = w.step(ctx)
		w.monitor.noteLogs(w.logs)
	}
	_, refused := errors.AsType[refusal](err)
	switch {
	case IsTampering(err) || refused:
		return err
	case ctx.Err() == nil:
		w.monitor.report(storing, err)
	}
	return nil
}

// A refusal stops a follow before it has stored anything.
type refusal struct{ error }

func (w *followWriter) step(ctx context.Context) error {
	if err := w.vault.CheckInPlace(); err != nil {
		return err
	}
	reads, due := w.logs.Poll(ctx), time.Since(w.lastRun) >= time.Hour
	if len(reads) == 0 && w.opts.Splunk == nil && !due {
		return nil
	}
	n, err := beginRun(ctx, w.vault, &w.opts.Options, w.noteOtherRuns)
	if err != nil {
		return err
	}
	defer n.close()
	w.monitor.noteSetAside(n.SetAside)
	var result Result
	if err := n.fill(ctx, &result, func(ctx context.Context, r *reader) error { return w.read(ctx, r, reads) }); err != nil {
		return err
	}
	if err := w.checkBeginning(&result); err != nil {
		return refusal{err}
	}
	m := &n.manifest
	isNew := result.Added+result.Others+result.SecondVersions > 0
	if isNew || due {
		m.Followed, m.Registered = true, w.sender.takeTimes()
		m.Positions = time.Since(w.lastSnapshot) >= time.Hour || w.last+1-w.snapshot >= runsPerSnapshot
		if m.Positions {
			m.Recorded = w.recorded
		}
		m.Sources = append(m.Sources, w.logs.Positions(m.Positions, reads)...)
		if err := n.commit(&result); err != nil {
			return err
		}
	}
	for _, read := range reads {
		read.Commit()
	}
	w.noteRecorded(m.Sources)
	w.monitor.noteDoubts(w.doubts(&result))
	if result.Checkpoint > 0 {
		return w.stored(&result, m.Positions)
	}
	return nil
}

// noteRecorded adds the recorders' lines that some inputs had to those seen before.
func (w *followWriter) noteRecorded(sources []trail.Source) {
	w.recorded = latestSeries(append([]trail.Source{{Recorded: w.recorded}}, sources...))
}

func (w *followWriter) stored(result *Result, snapshot bool) error {
	w.logs.Saved()
	w.monitor.noteRun(w.vault.Head().Summary(), true)
	w.last, w.lastRun, w.hasCalls = result.Checkpoint, time.Now(), w.hasCalls || result.Added > 0
	w.announceRun()
	if w.opts.Ran != nil {
		w.opts.Ran(*result)
	}
	if !snapshot {
		return nil
	}
	w.snapshot, w.lastSnapshot = w.last, w.lastRun
	return w.vault.Forget()
}

// noteOtherRuns takes note of the runs that other commands have added. It is called under the writing lock.
func (w *followWriter) noteOtherRuns() error {
	added := w.last < w.vault.Last()
	for ; w.last < w.vault.Last(); w.last++ {
		run, err := w.vault.Run(w.last + 1)
		if run == nil {
			return cmp.Or(err, w.vault.CheckChain())
		}
		// A run of its own is found here too, if the disk failed just as it was put in place.
		w.logs.ResumeFrom(run.Manifest.Sources)
		w.monitor.noteRun(run.Summary(), run.Manifest.Followed)
		if !run.Manifest.Followed {
			w.earlier = append(w.earlier, run.Manifest.Sources...)
			w.noteRecorded(run.Manifest.Sources)
		}
	}
	if err := w.vault.CheckChain(); err != nil || !added {
		return err
	}
	w.announceRun()
	return errReadAgain
}

func (w *followWriter) read(ctx context.Context, r *reader, reads []*tail.Read) error {
	r.index.Following = true
	earlier := slices.Concat(w.earlier, w.logs.Positions(true, nil))
	r.earlier = []trail.Source{{Recorded: w.recorded}}
	for i, read := range reads {
		r.moreInputs = i < len(reads)-1 || w.opts.Splunk != nil
		input, err := read.Open(ctx)
		if err == nil {
			file := &logFile{coversNothing: true}
			if read.Whole {
				file = newLogFile(ingest.Input{Name: read.Path}, earlier)
			}
			err = w.readLog(ctx, r, read, input, file)
		}
		if IsTampering(err) || err != nil && ctx.Err() != nil {
			return err
		} else if err != nil {
			read.Fail(err)
			return errReadAgain
		}
	}
	r.moreInputs = false
	if w.opts.Splunk != nil {
		return w.pull(ctx, r)
	}
	return nil
}

func (w *followWriter) readLog(ctx context.Context, r *reader, read *tail.Read, input ingest.Input, file *logFile) error {
	source, err := r.readInput(ctx, input, file)
	if err != nil {
		return err
	}
	if read.Growing() {
		source.Incomplete = nil // the rest is still to come
	}
	r.account(source, file)
	stored := &r.sources[len(r.sources)-1]
	*stored, err = read.Finish(*stored, source.Next)
	return err
}

// pull asks Splunk. If that fails before anything has come, the files' lines are stored all the same.
func (w *followWriter) pull(ctx context.Context, r *reader) error {
	pace, began, before := splunk.Brisk, time.Now(), r.batcher.counts
	if time.Since(w.lastThoroughPull) >= time.Hour {
		pace = splunk.Thorough
	}
	err := r.pull(ctx, w.opts.Splunk, pace, nil)
	if IsTampering(err) || err != nil && (ctx.Err() != nil || r.batcher.counts != before) {
		return err
	}
	if err == nil && !r.result.Pull.Whole {
		pulled := &r.result.Sources[len(r.result.Sources)-1]
		err = fmt.Errorf("the pull was not whole, and is made again: %s", pulled.Incomplete)
		pulled.Incomplete = nil
	}
	w.monitor.report(pulling, err)
	if err == nil && pace == splunk.Thorough {
		w.lastThoroughPull = began
	}
	return nil
}

// A server writes some lines as it starts, before any call. Past these counts, its calls are probably not recognised.
const (
	warnAfterLines   = 10
	refuseAfterLines = 100
)

// checkBeginning refuses, as a backfill does, to begin a trail with a log whose calls are not recognised.
func (w *followWriter) checkBeginning(result *Result) error {
	if w.hasCalls || !w.lastRun.IsZero() || result.Others <= refuseAfterLines {
		return nil
	}
	return ingest.CheckRecognised(slices.DeleteFunc(slices.Clone(result.Sources), func(s ingest.Source) bool { return s.Idle }))
}

// doubts says why what was read is not all that was logged. It also warns of a log that has had no call.
func (w *followWriter) doubts(result *Result) []string {
	doubts := slices.Clone(result.Doubts)
	if result.Pruned > 0 {
		w.monitor.tell(fmt.Sprintf("warning: left out %d calls whose time is pruned", result.Pruned))
	}
	for _, source := range result.Sources {
		for _, warning := range source.Warnings {
			w.monitor.tell("warning: " + warning)
		}
		switch n := w.unknown[source.Name]; {
		case source.Calls > 0 && source.Unrecognised == "":
			w.unknown[source.Name] = -1
		case n < 0 || source.Idle:
		case n+source.Others > warnAfterLines:
			w.unknown[source.Name] = -1
			w.monitor.tell("warning: " + source.Unrecognised)
		default:
			w.unknown[source.Name] += source.Others
		}
		doubts = append(doubts, source.Incomplete...)
	}
	return doubts
}
