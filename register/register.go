// Package register sends a vault's checkpoints and calls to its registry.
//
// [Run] sends whatever is owed, and can be stopped and repeated at any moment.
// Checkpoints go first, in order, and each is read back; one protects a whole
// run. A document per call follows at the rate limit. What could not be sent
// stays owed, and the [Result] says why:
//
//	result, err := register.Run(ctx, register.Options{Vault: "vault", APIKey: key})
//
// [Check] only learns whether the vault was rolled back or forked, and [Owed]
// counts what is left without asking the registry. A backfill does all three on
// the vault that it has open, through an [Uploader].
//
// The registry is told hashes, the issuer id and a subject id, and never a
// field, a leaf or any randomness.
package register

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"trailctl/internal/registry"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
)

// The defaults for Options.
const (
	DefaultRate    = registry.DefaultRate
	DefaultMaxTime = time.Hour
)

var (
	// ErrRollback means that the registry holds a later checkpoint than the vault's last.
	ErrRollback = errors.New("the vault was rolled back")
	// ErrFork means that the registry holds another root under one of the vault's checkpoint numbers.
	ErrFork = errors.New("the trail has forked")
	// ErrUnreachable means that Check got no usable answer from the registry.
	ErrUnreachable = registry.ErrUnreachable
)

// Options say what to send and how fast. The registry is the one that the vault was made for.
type Options struct {
	Vault   string
	APIKey  string        // needed unless the registry is a file
	Rate    float64       // most requests in any second, retries and lookups included; a file has no limit
	MaxTime time.Duration // how long to go on; checkpoints get a few seconds however short it is

	// RetryRejected sends again the calls that the registry refused before.
	RetryRejected bool

	// Plan, if set, is told what is owed before anything is sent to a remote registry.
	Plan func(documents int64, estimate time.Duration)
	// Progress, if set, is told how many of the owed calls were dealt with. Calls to it never overlap.
	Progress func(done, total int64)

	timeout  time.Duration // for one reply
	patience time.Duration // for a request that keeps failing
}

// A Result says what was registered and what is still owed.
type Result struct {
	Registry  string `json:"registry"`
	Rehearsal bool   `json:"rehearsal"` // the registry is a local file, so it is no independent evidence

	Checkpoints int   `json:"registered_checkpoints"` // by this Run
	Calls       int64 `json:"registered_calls"`

	// Registered is the number of the last checkpoint that the registry is known to hold.
	Registered int `json:"-"`

	PendingCheckpoints int   `json:"pending_checkpoints"`
	PendingCalls       int64 `json:"pending_calls"`

	// Rejected counts the calls that the registry has refused, now or before.
	// They are not pending, and their checkpoints still protect them.
	Rejected   int64       `json:"rejected"`
	Rejections []Rejection `json:"rejections"`

	// Reasons says why a Run did only a part of its work, a sentence each.
	Reasons []string `json:"reasons"`
}

// A Rejection is the calls that the registry refused for one reason.
type Rejection struct {
	Reason  string `json:"reason"`
	Calls   int64  `json:"calls"`
	DocHash string `json:"doc_hash"` // of one of them
}

// A job is one piece of work on a vault.
type job struct {
	Options
	vault    *vault.Folder
	last     int // the vault's last run, when it was read
	registry registry.Registry
	yield    <-chan struct{}
	tell     func(trail.Registration)

	confirmed    int               // the runs, from the first, whose checkpoints the registry holds
	lostFrom     int               // the first run that the registry once confirmed and now lacks, or 0
	registeredAt map[int]time.Time // of the checkpoints that the registry has shown
	result       Result
}

// An Uploader works on an open vault. It ignores Options.Vault.
type Uploader struct {
	Options
	Folder *vault.Folder

	// Registry, if set, is used and not opened afresh, so that one rate limit spans many runs.
	Registry registry.Registry

	// Yield, if set, ends the sending of documents when it is closed, to make way for a new checkpoint.
	Yield <-chan struct{}

	// Confirmed, if set, is told of each checkpoint that was sent and read back.
	Confirmed func(trail.Registration)
}

// Open opens the vault's registry for writing.
func (u Uploader) Open() (registry.Registry, error) { return u.newJob().open() }

func (j *job) open() (registry.Registry, error) {
	return registry.Open(j.result.Registry, registry.Options{APIKey: j.APIKey, Rate: j.Rate, Timeout: j.timeout, Patience: j.patience, MaxPause: j.checkpointTime()})
}

func (u Uploader) newJob() *job {
	o, v := u.Options, u.Folder
	o.Rate, o.MaxTime = cmp.Or(o.Rate, DefaultRate), cmp.Or(o.MaxTime, DefaultMaxTime)
	o.timeout, o.patience = cmp.Or(o.timeout, 10*time.Second), cmp.Or(o.patience, 15*time.Second)
	return &job{
		Options: o, vault: v, registry: u.Registry, yield: u.Yield, tell: u.Confirmed, registeredAt: map[int]time.Time{},
		result: Result{Registry: v.Registry(), Rehearsal: registry.IsFile(v.Registry())},
	}
}

func (u Uploader) start() (*job, error) {
	j, v := u.newJob(), u.Folder
	// The state is read first, so that it names no run that is added meanwhile.
	// The registry has the last word on checkpoints, so an unreadable state counts as none.
	state, _ := vault.ReadState[mark](v, checkpointState)
	if err := j.refresh(); err != nil {
		return nil, err
	}
	j.confirmed = state.place(v)
	return j, nil
}

// refresh takes in the runs that another process has added.
func (j *job) refresh() error {
	if err := j.vault.Refresh(); err != nil {
		return err
	}
	j.last = j.vault.Last()
	return j.vault.CheckChain()
}

func (j *job) run(number int) (*vault.Run, error) {
	run, err := j.vault.Run(number)
	if err == nil && (run == nil || run.Fault != nil) {
		err = cmp.Or(j.vault.CheckChain(), vault.ErrDamaged)
	}
	return run, err
}

func withVault[T any](o Options, do func(Uploader) (T, error)) (result T, err error) {
	v, err := vault.Open(o.Vault)
	if err != nil {
		return result, err
	}
	defer v.Close()
	return do(Uploader{Options: o, Folder: v})
}

// Owed counts what is pending and rejected from the vault alone. It reads no
// calls and writes nothing.
func Owed(vaultPath string) (Result, error) {
	return withVault(Options{Vault: vaultPath}, Uploader.Owed)
}

// Check asks the registry for the vault's last checkpoint and the one after it.
// It needs no API key and writes nothing. The error wraps [ErrRollback] or
// [ErrFork] if the two disagree, and [ErrUnreachable] if the registry cannot say.
func Check(ctx context.Context, o Options) error {
	_, err := withVault(o, func(u Uploader) ([]trail.Registration, error) { return u.Check(ctx) })
	return err
}

// Run makes the same check as [Check] and then sends what is owed.
//
// An outage, the end of MaxTime, the end of ctx and another upload on the same
// vault are no errors: the Result has them among its Reasons. A missing or
// refused API key is an error, and so is a damaged block of calls, though the
// other blocks are sent. The Result is valid beside any error but a failure to
// open the vault.
func Run(ctx context.Context, o Options) (Result, error) {
	return withVault(o, func(u Uploader) (Result, error) { return u.Run(ctx) })
}

// Owed is the function [Owed].
func (u Uploader) Owed() (Result, error) {
	j, err := u.start()
	if err != nil {
		return Result{}, err
	}
	return j.tally()
}

// Check is the function [Check]. It also returns when some checkpoints were
// registered whose times no run has recorded yet.
func (u Uploader) Check(ctx context.Context) ([]trail.Registration, error) {
	j, err := u.start()
	if err != nil {
		return nil, err
	}
	if j.registry, err = registry.Open(j.result.Registry, registry.Options{Rate: j.Rate, Timeout: j.timeout / 2}); err != nil {
		return nil, err
	}
	bounded, cancel := context.WithTimeout(ctx, j.checkpointTime())
	defer cancel()
	err = j.locate(bounded)
	if failure, ok := errors.AsType[registryError](err); ok && !errors.Is(err, ErrUnreachable) {
		return nil, cmp.Or(ctx.Err(), fmt.Errorf("%w: %w", ErrUnreachable, failure.error))
	} else if err != nil {
		return nil, err
	}
	return j.unrecorded(bounded)
}

// Run is the function [Run].
func (u Uploader) Run(ctx context.Context) (Result, error) {
	j, err := u.start()
	if err != nil {
		return Result{}, err
	}
	err = j.explain(ctx, j.send(ctx))
	result, tallyErr := j.tally()
	return result, cmp.Or(err, tallyErr)
}

func (j *job) send(ctx context.Context) (err error) {
	if j.registry == nil {
		if j.registry, err = j.open(); err != nil {
			return err
		}
	}
	if err := j.registry.Writable(); err != nil {
		return err
	}
	forCheckpoints, cancel := context.WithTimeout(ctx, j.checkpointTime())
	defer cancel()
	forCalls, cancel := context.WithTimeout(ctx, j.MaxTime)
	defer cancel()

	if err := j.locate(forCheckpoints); err != nil {
		return err
	}
	j.announce()
	err = j.sendCheckpoints(forCheckpoints)
	if registry.Rejected(err) { // the registry is up, and may take the calls of earlier runs
		err = j.explain(ctx, err)
	}
	if err != nil {
		return err
	}
	if j.yield != nil {
		go func() {
			select {
			case <-j.yield:
				cancel()
			case <-forCalls.Done():
			}
		}()
	}
	if err = j.sendCalls(forCalls); errors.Is(err, context.Canceled) && ctx.Err() == nil {
		return nil // it made way
	}
	return err
}

// checkpointTime leaves a very short MaxTime room for the requests that one checkpoint takes.
func (j *job) checkpointTime() time.Duration { return max(j.MaxTime, 2*time.Second+j.timeFor(5)) }

func (j *job) timeFor(requests int64) time.Duration {
	return time.Duration(min(float64(requests)/j.Rate, 1e9) * float64(time.Second))
}

func (j *job) announce() {
	if j.Plan == nil || j.result.Rehearsal {
		return
	}
	owed, _ := j.tally() // an unreadable state is reported once the checkpoints are safe
	documents := int64(owed.PendingCheckpoints) + owed.PendingCalls
	if j.RetryRejected {
		documents += owed.Rejected
	}
	if documents > 0 {
		j.Plan(documents, j.timeFor(documents+int64(owed.PendingCheckpoints)))
	}
}

// tally completes the result with what is owed.
func (j *job) tally() (Result, error) {
	result := j.result
	result.PendingCheckpoints = j.last - j.confirmed
	book, err := readLedger(j.vault, j.last)
	pending, pendingErr := book.pending(j.vault, j.last)
	result.PendingCalls, result.Registered, err = pending.count(), j.confirmed, cmp.Or(err, pendingErr)
	for _, r := range book.Rejected {
		if n := r.Calls.count(); n > 0 {
			result.Rejected += n
			result.Rejections = append(result.Rejections, Rejection{Reason: r.Reason, Calls: n, DocHash: r.DocHash.String()})
		}
	}
	return result, err
}

func (j *job) reasonf(format string, args ...any) {
	j.result.Reasons = append(j.result.Reasons, fmt.Sprintf(format, args...))
}
