package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"trailctl/internal/order"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/register"
)

// Applied says what became of an order.
type Applied struct {
	Trail      string `json:"trail"`
	Kind       string `json:"kind"`
	What       string `json:"what"`
	Checkpoint int    `json:"checkpoint"` // that has the order; 0 if none has
	Repeated   bool   `json:"repeated"`   // the trail had it already
	Pruned     int    `json:"pruned_checkpoints"`

	Replica Replicated `json:"replica,omitzero"`

	// Reasons say why it is done only in part.
	Reasons []string `json:"reasons"`
}

// Apply takes a signed order into a vault, registers it and carries it out. It can be
// repeated until the next order. Of the options, those about reading are not used.
func Apply(ctx context.Context, opts Options, signed *order.File) (Applied, error) {
	return finishOrder(ctx, &opts, func(v *vault.Folder) (*vault.Run, bool, error) {
		if run := v.LatestOrder(); run != nil && run.Order.Signature == signed.Signature && run.Order.Terms.Is(&signed.Terms) {
			return run, true, nil
		}
		run, err := storeOrder(ctx, v, &opts, signed)
		return run, false, err
	})
}

// Resume finishes the last order of a kind, as after a crash.
func Resume(ctx context.Context, opts Options, kind trail.OrderKind) (Applied, error) {
	return finishOrder(ctx, &opts, func(v *vault.Folder) (*vault.Run, bool, error) { return v.LatestOrder(kind), true, nil })
}

func finishOrder(ctx context.Context, opts *Options, find func(*vault.Folder) (run *vault.Run, repeated bool, err error)) (Applied, error) {
	v, err := opts.open()
	if err != nil {
		return Applied{}, err
	}
	defer v.Close()
	run, repeated, err := find(v)
	if err != nil || run == nil {
		return Applied{}, err
	}
	terms := &run.Order.Terms
	result := Applied{Trail: string(terms.Trail), Kind: string(terms.Kind), What: terms.Describe(), Checkpoint: run.Number, Repeated: repeated}
	atOnce := make(chan struct{})
	close(atOnce) // the documents that are owed can wait for a backfill
	opts.Upload.Plan, opts.Upload.Progress = nil, nil
	upload, err := register.Uploader{Options: opts.Upload, Folder: v, Yield: atOnce}.Run(ctx)
	if upload.Registered < run.Number {
		result.Reasons = upload.Reasons
	}
	if !IsTampering(err) {
		err = cmp.Or(maintain(ctx, v, opts.Upload), err)
	}
	result.Pruned = v.Pruned
	if err == nil {
		err = replicate(ctx, v.Name(), opts.Upload, &result.Replica)
	}
	if result.Replica.Reason != "" {
		result.Reasons = append(result.Reasons, result.Replica.Reason)
	}
	if until := result.Replica.RetainedUntil; terms.Kind == trail.Erase && !until.IsZero() {
		result.Reasons = append(result.Reasons, fmt.Sprintf("the replica %s keeps the erased data under its lock until %s; "+
			"the first backfill after that removes it", result.Replica.Address, until.UTC().Format(time.RFC3339)))
	}
	return result, err
}

func storeOrder(ctx context.Context, v *vault.Folder, opts *Options, signed *order.File) (*vault.Run, error) {
	add := func(fill func(*newRun) error) error {
		n, err := beginChecked(ctx, v, opts)
		if err != nil {
			return err
		}
		defer n.close()
		if err := fill(n); err != nil {
			return err
		}
		return n.commit(new(Result))
	}
	if v.Last() == 0 { // the first checkpoint names the holders from whom all orders descend
		if err := add(func(*newRun) error { return nil }); err != nil {
			return nil, err
		}
	}
	err := add(func(n *newRun) error {
		if err := signed.Store(v.Vault, n.RunWriter); err != nil {
			return fmt.Errorf("the order was not applied: %w", err)
		}
		if key := signed.Terms.DataKey; signed.Terms.Kind == trail.Rekey {
			n.manifest.Holder, n.manifest.DataKey = key.Wrapped[0].Holder, key
		}
		return nil
	})
	return v.Head(), err
}
