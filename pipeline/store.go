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
	"trailctl/internal/replica"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/internal/version"
	"trailctl/register"
)

// A newRun is a run that is being added. It holds the writing lock only until it is
// in the vault, so a long upload never keeps the next one out.
type newRun struct {
	*vault.RunWriter
	vault    *vault.Folder
	opts     *Options
	manifest trail.Manifest
	unlock   func()
}

// beginRun starts the vault's next run. It calls check under the writing lock, and stops if that fails.
func beginRun(ctx context.Context, v *vault.Folder, opts *Options, check func() error) (_ *newRun, err error) {
	n := &newRun{vault: v, opts: opts}
	if n.unlock, err = v.LockWriting(ctx); err != nil {
		return nil, err
	}
	if err = v.Refresh(); err == nil {
		err = check()
	}
	if err == nil {
		n.manifest, err = opts.manifest(v.Vault)
	}
	if err == nil {
		n.RunWriter, err = v.NewRun()
	}
	if err != nil {
		n.unlock()
		return nil, err
	}
	return n, nil
}

// beginChecked is beginRun that looks for lost files, and asks the registry about a rollback or a fork.
func beginChecked(ctx context.Context, v *vault.Folder, opts *Options) (*newRun, error) {
	var registered []trail.Registration
	n, err := beginRun(ctx, v, opts, func() (err error) {
		if err := v.CheckPresent(); err != nil {
			return err
		}
		if registered, err = (register.Uploader{Options: opts.Upload, Folder: v}).Check(ctx); errors.Is(err, register.ErrUnreachable) {
			return nil
		}
		return err
	})
	if err == nil {
		n.manifest.Registered = registered
	}
	return n, err
}

func (n *newRun) close() {
	n.Close()
	n.unlock()
}

// fill adds what read finds to be new.
func (n *newRun) fill(ctx context.Context, result *Result, read func(context.Context, *reader) error) error {
	r := &reader{vault: n.vault, options: n.manifest.Reading, result: result}
	sealing := sealing{holder: n.manifest.Holder, dataKey: n.manifest.DataKey.Public, callsPerKey: cmp.Or(n.opts.CallsPerKey, trail.BlockEntries)}
	result.SetAside = n.SetAside
	if err := r.prepare(); err != nil {
		return err
	}
	err := runStages(ctx, r, read, sealing, n.RunWriter)
	result.Known = max(0, result.Read-result.Added-result.SecondVersions-result.Pruned)
	result.Reasons = append(result.Reasons, result.Doubts...)
	n.manifest.Sources = r.sources
	return err
}

func (n *newRun) commit(result *Result) error {
	run, err := n.Commit(n.manifest, n.opts.IssuerKey)
	if err != nil {
		return err
	}
	result.Checkpoint, result.Holder, result.Servers = run.Number, run.Manifest.Holder.String(), serversOf(run.Summary())
	if n.opts.IssuerKey != nil {
		result.Signer = n.opts.IssuerKey.Address().String()
	}
	return nil
}

func store(ctx context.Context, v *vault.Folder, opts *Options, result *Result) error {
	n, err := beginChecked(ctx, v, opts)
	if err != nil {
		return err
	}
	defer n.close()
	if err := n.fill(ctx, result, func(ctx context.Context, r *reader) error { return r.readAll(ctx, opts) }); err != nil {
		return err
	}
	// A call that is stored as an other event stays one, so a trail must not begin with a log
	// whose calls are not recognised. Later such a log is stored, or it would go unprotected.
	hasCalls := slices.ContainsFunc(v.Parts(), func(p *vault.Part) bool { return p.Entries[event.Call] > 0 })
	if err := ingest.CheckRecognised(result.Sources); err != nil && !hasCalls {
		return err
	}
	return n.commit(result)
}

// manifest starts the new run's manifest from the options and what it inherits.
func (o Options) manifest(v *vault.Vault) (next trail.Manifest, err error) {
	settings := &v.Settings
	last := trail.Manifest{Holder: settings.Holder, ChainID: settings.ChainID, Replica: settings.Replica}
	holders := v.Holders()
	if head := v.Head(); head != nil {
		last = head.Manifest
		if head.Checkpoint.Signature != nil && o.IssuerKey == nil {
			return next, errors.New("this trail's checkpoints are signed, and an unsigned one would count as tampering; give --issuer-key")
		}
	}
	for _, holder := range append(slices.Clone(o.MoreHolders), o.Holder) {
		if !holder.IsZero() && !slices.Contains(holders, holder) {
			return next, fmt.Errorf("--holder: %s is not a holder of this trail, and only a holder can name another; use trailctl rekey", holder)
		}
	}
	next = trail.Manifest{
		CreatedAt:      time.Now().UTC().Truncate(time.Second),
		Version:        version.String(),
		Holder:         last.Holder,
		CheckpointOnly: o.CheckpointOnly || settings.CheckpointOnly,
		ChainID:        cmp.Or(o.ChainID, last.ChainID),
		DataKey:        last.DataKey,
		Reading:        o.Reading.Over(last.Reading),
	}
	if next.Replica, err = replica.Choose(last.Replica, o.Replica, o.Lock); err == nil && next.DataKey == nil {
		next.DataKey, err = trail.NewDataKey(holders)
	}
	return next, err
}

// maintain folds the journal, unless a follow is running and will do that, and carries out the orders.
func maintain(ctx context.Context, v *vault.Folder, upload register.Options) error {
	if !v.IsFollowed() {
		if err := v.Fold(ctx); err != nil {
			return err
		}
	}
	return carryOut(ctx, v, upload)
}

// carryOut destroys what the erase and prune orders name.
func carryOut(ctx context.Context, v *vault.Folder, upload register.Options) error {
	if err := v.CarryOutErasures(ctx); err != nil || len(v.Orders(trail.Prune)) == 0 {
		return err
	}
	through, err := register.Uploader{Options: upload, Folder: v}.Prunable(ctx)
	if err != nil {
		through = 0 // only finish a pruning that was cut off; the next run asks the registry again
	}
	return v.Prune(ctx, through)
}
