// Package pipeline runs a backfill. It reads logs, leaves out the events that
// the vault has, commits to and seals the rest, stores them as one run, and
// registers that run.
//
// Make a vault once with [Init], call [Backfill] with each night's export, and
// watch it with [Status]. Package reconcile checks a log against the result.
package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"trailctl/ingest"
	"trailctl/internal/registry"
	"trailctl/internal/splunk"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/register"
	"trailctl/seal"
)

var (
	// ErrExists is Init's error for a folder that holds a vault.
	ErrExists = errors.New("there is a vault already")
	// ErrDamaged means that a vault disagrees with its own hashes.
	ErrDamaged = vault.ErrDamaged
	// ErrBusy means that another backfill is writing to the vault.
	ErrBusy = vault.ErrBusy
)

// IsTampering reports whether an error says that the vault is damaged, rolled back or forked.
func IsTampering(err error) bool {
	return errors.Is(err, ErrDamaged) || errors.Is(err, register.ErrRollback) || errors.Is(err, register.ErrFork)
}

// Options say what a backfill reads and where it goes. Only Vault, and Inputs or Splunk, are needed.
type Options struct {
	Vault  string
	Inputs []ingest.Input

	// Splunk, if set, is pulled after the Inputs, from where its last whole pull stopped.
	Splunk *splunk.Search
	Pulled func(bytes int64) // if set, is told of that pull's progress

	// Reading adds to the options of the runs before, and is kept for those after.
	Reading ingest.Options

	// Trail and Registry, if given, must be the vault's.
	Trail, Registry string

	Holder         seal.PublicKey   // if given, it must be one of the current holders
	MoreHolders    []seal.PublicKey // and so must these
	IssuerKey      *seal.PrivateKey // signs the checkpoint
	ChainID        int64            // asks for anchoring, for this run and later ones
	CheckpointOnly bool             // registers no document per call for this run
	CallsPerKey    int              // calls sealed under one ephemeral key; at most, and by default, 1,024

	// Replica and Lock are as in InitOptions. They are kept for the runs after, and the runs before are copied too.
	Replica string
	Lock    time.Duration

	// Stored, if set, is told of the run once it is durable, before the upload.
	Stored func(Result)

	Upload register.Options // its Vault is ignored
}

// A Result says what a backfill did.
type Result struct {
	Trail      string `json:"trail"`
	Registry   string `json:"registry"`
	Rehearsal  bool   `json:"rehearsal"`  // the registry is a local file
	Checkpoint int    `json:"checkpoint"` // the run's number; 0 if no run was stored
	Holder     string `json:"holder"`
	Signer     string `json:"signer,omitempty"`

	Read     int64           `json:"calls_read"`
	Added    int64           `json:"calls_added"`
	Known    int64           `json:"calls_known"`           // the vault, or an earlier input, had them
	Untimed  int64           `json:"calls_untimed"`         // of those added; another copy of their log would add them again
	Pruned   int64           `json:"calls_pruned,omitzero"` // left out, since a prune order has let their time go
	Others   int64           `json:"other_events_added"`
	Skipped  int64           `json:"skipped_events"`      // by a shape of the user's own
	Dropped  int64           `json:"dropped_by_recorder"` // calls that a recorder could not log, newly reported
	Servers  []Server        `json:"servers"`             // of the calls added
	Sources  []ingest.Source `json:"sources"`
	Pull     *Pull           `json:"splunk,omitzero"`
	SetAside []string        `json:"set_aside"` // unfinished runs that were found, and where they are now

	// SecondVersions counts the registered calls that an input had with other
	// content. That is tampering. Changed describes the first few.
	SecondVersions int64     `json:"second_versions"`
	Changed        []Changed `json:"changed"`

	Upload  register.Result `json:",embed"`
	Replica Replicated      `json:"replica,omitzero"`

	// Reasons say why the backfill is done only in part. A full one has none.
	Reasons []string `json:"reasons"`
	Doubts  []string `json:"-"` // the Reasons that Sources, Upload and Replica do not repeat
}

// A Changed is a second version of a registered call.
type Changed struct {
	Source     string `json:"source_file"`
	Line       int64  `json:"line"`
	Checkpoint int    `json:"checkpoint"` // that registered the call
}

func (r *Result) noteVersion(source string, e *trail.Entry) {
	const listed = 20
	r.SecondVersions++
	if len(r.Changed) < listed {
		r.Changed = append(r.Changed, Changed{source, e.Line(), e.Of.Run})
	}
}

// Backfill adds one run to a vault, registers it and copies it to the replica.
// After an error the vault is as it was, unless the Result has a Checkpoint: that
// run is stored, and Send will send it.
func Backfill(ctx context.Context, opts Options) (Result, error) {
	if err := opts.Validate(); err != nil {
		return Result{}, err
	}
	v, err := opts.open()
	if err != nil {
		return Result{}, err
	}
	defer v.Close()
	if err := opts.prepareReplica(ctx, v.Vault); err != nil {
		return Result{}, err
	}
	result := Result{Trail: string(v.Settings.Trail), Registry: v.Registry(), Rehearsal: registry.IsFile(v.Registry())}
	if err := store(ctx, v, &opts, &result); err != nil {
		return result, err
	}
	if opts.Stored != nil {
		opts.Stored(result)
	}
	sent, err := send(ctx, v, opts.Upload, func() error { return maintain(ctx, v, opts.Upload) })
	result.Upload, result.Replica = sent.Upload, sent.Replica
	result.Reasons = append(result.Reasons, sent.Reasons...)
	return result, err
}

// Validate finds the faults in o that show without a vault.
func (o Options) Validate() error {
	if len(o.Inputs) == 0 && o.Splunk == nil {
		return errors.New("name at least one log file, - for standard input, or --splunk")
	}
	return o.validateSettings()
}

func (o Options) validateSettings() error {
	switch {
	case o.CallsPerKey < 0 || o.CallsPerKey > trail.BlockEntries:
		return fmt.Errorf("--calls-per-key must be from 1 to %d", trail.BlockEntries)
	case o.ChainID < 0:
		return errors.New("--chain-id must be a positive number")
	}
	if o.Splunk != nil {
		return cmp.Or(o.Splunk.CheckUntimed(), o.Reading.Validate())
	}
	return o.Reading.Validate()
}

// open opens the vault, if it has the trail and the registry that o names.
func (o Options) open() (*vault.Folder, error) {
	v, err := vault.Open(o.Vault)
	if err != nil {
		return nil, err
	}
	err = v.CheckTrail(o.Trail)
	if o.Registry != "" && !sameRegistry(o.Registry, v.Registry()) {
		err = fmt.Errorf("%s writes only to the registry that it was made with, %s; drop --registry, or make a new vault", o.Vault, v.Registry())
	}
	if err != nil {
		v.Close()
		return nil, err
	}
	return v, nil
}
