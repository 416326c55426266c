package pipeline

import (
	"cmp"
	"context"
	"errors"
	"time"

	"trailctl/internal/replica"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/register"
)

// Replicated says what was copied to a vault's replica, and what it is still owed.
type Replicated = replica.Result

// Sent says what Send did.
type Sent struct {
	Upload  register.Result `json:",embed"`
	Replica Replicated      `json:"replica,omitzero"`

	// Reasons say why it is done only in part.
	Reasons []string `json:"reasons"`
}

// Send gives a vault's registry and its replica what they are owed. Its errors are those of register.Run.
func Send(ctx context.Context, opts register.Options) (Sent, error) {
	v, err := vault.Open(opts.Vault)
	if err != nil {
		return Sent{}, err
	}
	defer v.Close()
	return send(ctx, v, opts, func() error { return nil })
}

// send registers and copies side by side, so that neither waits for the other. If both
// succeed it calls then, and copies again in case that carried out an order.
func send(ctx context.Context, v *vault.Folder, opts register.Options, then func() error) (sent Sent, err error) {
	copied := make(chan error, 1)
	if replica.Of(v.Vault).Address == "" {
		copied <- nil
	} else {
		go func() { copied <- replicate(ctx, v.Name(), opts, &sent.Replica) }()
	}
	sent.Upload, err = register.Uploader{Options: opts, Folder: v}.Run(ctx)
	if err = cmp.Or(err, <-copied); err == nil {
		err = then()
	}
	if err == nil && sent.Replica.Address != "" && len(v.Orders(trail.Erase, trail.Prune)) > 0 {
		err = replicate(ctx, v.Name(), opts, &sent.Replica)
	}
	sent.Reasons = append(sent.Reasons, sent.Upload.Reasons...)
	if sent.Replica.Reason != "" {
		sent.Reasons = append(sent.Reasons, sent.Replica.Reason)
	}
	return sent, err
}

// replicate opens the vault for itself, because an open vault is not safe for concurrent use.
func replicate(ctx context.Context, vaultPath string, opts register.Options, result *Replicated) error {
	const leastTime = 30 * time.Second
	v, err := vault.Open(vaultPath)
	if err != nil {
		return err
	}
	defer v.Close()
	ctx, cancel := context.WithTimeout(ctx, max(leastTime, cmp.Or(opts.MaxTime, register.DefaultMaxTime)))
	defer cancel()
	earlier := result.Copied
	*result, err = replica.Copy(ctx, v)
	result.Copied += earlier
	return err
}

// prepareReplica checks a replica or a lock that is new to the vault. An outage does not hold up the run.
func (o Options) prepareReplica(ctx context.Context, v *vault.Vault) error {
	next, err := replica.Choose(replica.Of(v), o.Replica, o.Lock)
	if err == nil && next != replica.Of(v) {
		err = replica.Prepare(ctx, next, o.Vault)
	}
	if errors.Is(err, replica.ErrUnreachable) {
		return nil
	}
	return err
}
