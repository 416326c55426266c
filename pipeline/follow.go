package pipeline

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"trailctl/internal/replica"
	"trailctl/internal/tail"
	"trailctl/internal/vault"
)

// DefaultEvery is how often a follow looks for new lines.
const DefaultEvery = 10 * time.Second

// FollowOptions say what to follow. Of the Options, Inputs and Stored are not used.
type FollowOptions struct {
	Options
	Paths []string // files, folders and globs
	Every time.Duration

	// Leave lists files that are never read, even in a folder that is followed.
	Leave []fs.FileInfo

	// Say, if set, is told in a sentence of each thing that goes wrong, or right again.
	Say func(sentence string)
	// Ran, if set, is told of each run once it is stored.
	Ran func(Result)
}

// Validate finds the faults in o that show without a vault.
func (o FollowOptions) Validate() (err error) {
	if len(o.Paths) == 0 && o.Splunk == nil {
		return errors.New("name at least one file, folder or quoted glob to follow, or --splunk")
	}
	for _, path := range o.Paths {
		err = cmp.Or(err, tail.CheckPattern(path))
	}
	return cmp.Or(err, o.validateSettings())
}

// A Follower protects logs as they grow. One goroutine stores runs. Others, each with
// a view of the vault of its own, register them, replicate them and fold the journal,
// so that an outage holds up only the work that it affects.
type Follower struct {
	opts    FollowOptions
	writer  *followWriter
	sender  *sender
	monitor monitor
	closers []func()

	mu        sync.Mutex
	runStored chan struct{} // closed and replaced after each run
}

// NewFollower opens a vault and makes the checks of a backfill. Close it after Run.
func NewFollower(ctx context.Context, opts FollowOptions) (_ *Follower, err error) {
	if err := opts.Validate(); err != nil {
		return nil, err
	}
	opts.Every = cmp.Or(opts.Every, DefaultEvery)
	f := &Follower{opts: opts, runStored: make(chan struct{}), monitor: monitor{say: opts.Say, stallAfter: max(5*opts.Every, 3*time.Second)}}
	defer func() {
		if err != nil {
			f.Close()
		}
	}()
	v, err := f.open()
	if err != nil {
		return nil, err
	}
	unlock, err := v.LockFollowing()
	if err != nil {
		return nil, err
	}
	f.closers = append(f.closers, unlock)
	if err := opts.prepareReplica(ctx, v.Vault); err != nil {
		return nil, err
	}
	total, err := v.Total(1)
	if err != nil {
		return nil, err
	}
	f.monitor.begin(v.Settings.Trail, total)
	if f.sender, err = f.newSender(); err != nil {
		return nil, err
	}
	f.writer, err = f.newWriter(ctx, v, total)
	return f, err
}

func (f *Follower) open() (*vault.Folder, error) {
	v, err := f.opts.open()
	if err == nil {
		f.closers = append(f.closers, v.Close)
	}
	return v, err
}

// Close releases the vault and the logs.
func (f *Follower) Close() {
	for _, release := range f.closers {
		release()
	}
}

// ownFiles returns what a follow writes, or must not read, beside the logs.
func (f *Follower) ownFiles(v *vault.Folder) []fs.FileInfo {
	own := slices.Clone(f.opts.Leave)
	for _, path := range []string{f.opts.Vault, filepath.Clean(f.opts.Vault) + ".key", v.Registry(), f.opts.Replica, replica.Of(v.Vault).Address} {
		if info, err := os.Stat(path); err == nil {
			own = append(own, info)
		}
	}
	return own
}

// Health says how far protection has come. It is safe to call while Run runs.
func (f *Follower) Health() Health { return f.monitor.health() }

// shutdownStepTime limits each step that is taken after a follow is told to stop.
const shutdownStepTime = 10 * time.Second

// Run follows until ctx ends. It then stores and sends what is left, and folds the journal.
// It ends sooner only if the vault is damaged, rolled back or forked, or cannot be begun.
func (f *Follower) Run(ctx context.Context) (Health, error) {
	maintained, err := f.open()
	if err != nil {
		return Health{}, err
	}
	copier, err := f.open()
	if err != nil {
		return Health{}, err
	}
	replicate := func(ctx context.Context, _ <-chan struct{}) (bool, error) { return f.replicate(ctx, copier) }
	maintain := func(ctx context.Context) error { return f.maintain(ctx, maintained) }
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return f.repeat(running, f.opts.Every, f.writer.tick) })
	group.Go(func() error { return f.repeat(running, time.Hour, maintain) })
	group.Go(func() error { return f.afterEachRun(running, f.sender.send) })
	group.Go(func() error { return f.afterEachRun(running, replicate) })
	if err := group.Wait(); err != nil {
		return f.Health(), err
	}
	for _, step := range []func(context.Context) error{f.writer.tick, delivery(f.sender.send).once, delivery(replicate).once, maintain} {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownStepTime)
		err = cmp.Or(err, step(ctx))
		cancel()
	}
	return f.Health(), err
}

// A delivery sends stored runs to the registry or the replica, and reports whether
// nothing is left. It may stop early once runStored is closed.
type delivery func(ctx context.Context, runStored <-chan struct{}) (done bool, err error)

func (d delivery) once(ctx context.Context) error {
	_, err := d(ctx, nil)
	return err
}

// announceRun tells the deliveries that a run was stored.
func (f *Follower) announceRun() {
	f.mu.Lock()
	defer f.mu.Unlock()
	close(f.runStored)
	f.runStored = make(chan struct{})
}

// afterEachRun makes a delivery now and after each run, and at each interval while something is left.
func (f *Follower) afterEachRun(ctx context.Context, do delivery) error {
	for {
		f.mu.Lock()
		runStored := f.runStored
		f.mu.Unlock()
		done, err := do(ctx, runStored)
		if err != nil {
			return err
		}
		var retry <-chan time.Time
		if !done {
			retry = time.After(f.opts.Every)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-runStored:
		case <-retry:
		}
	}
}

// repeat does something now, and then at an interval.
func (f *Follower) repeat(ctx context.Context, interval time.Duration, do func(context.Context) error) error {
	ticks := time.Tick(interval)
	for {
		if err := do(ctx); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
	}
}

// maintain folds the journal and carries out the orders. A failure is only reported.
func (f *Follower) maintain(ctx context.Context, v *vault.Folder) error {
	err := v.Forget()
	if err == nil {
		err = v.Fold(ctx)
	}
	if err == nil {
		err = carryOut(ctx, v, f.opts.Upload)
	}
	if ctx.Err() == nil {
		f.monitor.report(maintaining, err)
	}
	return nil
}
