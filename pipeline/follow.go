package pipeline

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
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
// a view of the vault of its own, register them, replicate them and keep house, so
// that no outage holds up another's work.
type Follower struct {
	opts    FollowOptions
	writer  *followWriter
	sender  *sender
	monitor monitor
	closers []func()

	mu   sync.Mutex
	news chan struct{} // closed when a run is stored
}

// NewFollower opens a vault and makes the checks of a backfill. Close it after Run.
func NewFollower(ctx context.Context, opts FollowOptions) (_ *Follower, err error) {
	if err := opts.Validate(); err != nil {
		return nil, err
	}
	opts.Every = cmp.Or(opts.Every, DefaultEvery)
	f := &Follower{opts: opts, news: make(chan struct{}), monitor: monitor{say: opts.Say, patience: max(5*opts.Every, 3*time.Second)}}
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
	own := f.opts.Leave
	for _, path := range []string{f.opts.Vault, filepath.Clean(f.opts.Vault) + ".key", v.Registry(), f.opts.Replica, replica.Of(v.Vault).Address} {
		if info, err := os.Stat(path); err == nil {
			own = append(own, info)
		}
	}
	return own
}

// Health says how far protection has come. It is safe to call while Run runs.
func (f *Follower) Health() Health { return f.monitor.health() }

// lastWords bounds what is done after a follow is told to stop.
const lastWords = 10 * time.Second

// Run follows until ctx ends. It then stores and sends what is left, and folds the journal.
// It ends sooner only if the vault is damaged, rolled back or forked, or cannot be begun.
func (f *Follower) Run(ctx context.Context) (Health, error) {
	keeper, err := f.open()
	if err != nil {
		return Health{}, err
	}
	copier, err := f.open()
	if err != nil {
		return Health{}, err
	}
	replicate := func(ctx context.Context, _ <-chan struct{}) (bool, error) { return f.replicate(ctx, copier) }
	keepHouse := func(ctx context.Context) error { return f.keepHouse(ctx, keeper) }
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return f.repeat(running, f.opts.Every, f.writer.tick) })
	group.Go(func() error { return f.repeat(running, time.Hour, keepHouse) })
	group.Go(func() error { return f.afterEachRun(running, f.sender.send) })
	group.Go(func() error { return f.afterEachRun(running, replicate) })
	if err := group.Wait(); err != nil {
		return f.Health(), err
	}
	for _, step := range []func(context.Context) error{f.writer.tick, duty(f.sender.send).once, duty(replicate).once, keepHouse} {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWords)
		err = cmp.Or(err, step(ctx))
		cancel()
	}
	return f.Health(), err
}

// A duty passes on what is stored, and reports whether nothing is left. It may stop early when there is news.
type duty func(ctx context.Context, news <-chan struct{}) (done bool, err error)

func (d duty) once(ctx context.Context) error {
	_, err := d(ctx, nil)
	return err
}

// announce tells the duties that a run was stored.
func (f *Follower) announce() {
	f.mu.Lock()
	defer f.mu.Unlock()
	close(f.news)
	f.news = make(chan struct{})
}

// afterEachRun does a duty now and after each run, and at each interval while something is left.
func (f *Follower) afterEachRun(ctx context.Context, do duty) error {
	for {
		f.mu.Lock()
		news := f.news
		f.mu.Unlock()
		done, err := do(ctx, news)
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
		case <-news:
		case <-retry:
		}
	}
}

// repeat does something now, and then at an interval.
func (f *Follower) repeat(ctx context.Context, interval time.Duration, do func(context.Context) error) error {
	for ticks := time.Tick(interval); ; {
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

func (f *Follower) keepHouse(ctx context.Context, v *vault.Folder) error {
	err := v.Forget()
	if err == nil {
		err = v.Fold(ctx)
	}
	if err == nil {
		err = carryOut(ctx, v, f.opts.Upload)
	}
	if ctx.Err() == nil {
		f.monitor.report(keeping, err)
	}
	return nil
}
