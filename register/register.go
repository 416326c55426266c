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
// It remembers an outage only briefly, as one failing document can look like one and must not hold up the next checkpoint.
func (u Uploader) Open() (registry.Registry, error) {
	j := u.newJob()
	j.outageMemory = time.Second
	return j.open()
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

// Owed counts what is pending and rejected, as the function [Owed] does.
func (u Uploader) Owed() (Result, error) {
	j, err := u.start()
	if err != nil {
		return Result{}, err
	}
	return j.tally()
}

// Check looks for a rollback or a fork, as the function [Check] does. It also returns
// the times of registration that no run has recorded yet, of the latest few checkpoints.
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
	err = j.findConfirmed(bounded)
	if failure, ok := errors.AsType[registryError](err); ok && !errors.Is(err, ErrUnreachable) {
		return nil, cmp.Or(ctx.Err(), fmt.Errorf("%w: %w", ErrUnreachable, failure.error))
	} else if err != nil {
		return nil, err
	}
	return j.unrecorded(bounded)
}

// Run sends what is owed, as the function [Run] does.
func (u Uploader) Run(ctx context.Context) (Result, error) {
	j, err := u.start()
	if err != nil {
		return Result{}, err
	}
	err = j.noteOrFail(ctx, j.send(ctx))
	result, tallyErr := j.tally()
	return result, cmp.Or(err, tallyErr)
}
