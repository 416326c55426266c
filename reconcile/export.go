package reconcile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"trailctl/internal/event"
	"trailctl/internal/replica"
	"trailctl/internal/vault"
	"trailctl/reconcile/internal/receipt"
	"trailctl/seal"
)

// ExportOptions choose the calls that Export writes receipts for.
type ExportOptions struct {
	Vault         string
	Scope         Scope
	Tools, Actors []string // if any, a call must have one of each

	// Registry and Trail, if given, choose among what a replica holds.
	Registry, Trail string

	// Reveal names the fields that a receipt shows: ts, server, tool, actor, outcome
	// and subject, or all. By default they are the first five.
	Reveal []string

	Keys      []seal.PrivateKey // holder keys, to show all and add the original events
	Recipient seal.PublicKey    // seals each receipt to this key

	// Progress, if set, is told how many of the entries to look through are done.
	Progress func(done, total int64)
}

// Exported says what Export wrote.
type Exported struct {
	Trail    string
	Receipts int64
	Unopened int64    // receipts with no events, because none of Keys opens them
	Damage   []string // what could not be exported

	// Format1 counts the chosen calls that are in format 1, whose receipts can only show
	// all. If Reveal asked for less they were left out, and by default they were written.
	Format1 int64
}

// Export writes a receipt for each chosen call, as JSON Lines. A receipt shows
// nothing of other entries but their number and the span of earlier runs. Damage
// to one block does not stop the others from being exported.
func Export(ctx context.Context, opts ExportOptions, w io.Writer) (Exported, error) {
	shown, err := receipt.ParseFields(opts.Reveal)
	if err != nil {
		return Exported{}, fmt.Errorf("--reveal: %w", err)
	}
	if len(opts.Keys) > 0 && shown != 0 && shown&receipt.All != receipt.All {
		return Exported{}, errors.New("--key adds the events, which show more than --reveal names; drop one of the two")
	}
	if err := opts.Scope.validate(); err != nil {
		return Exported{}, err
	}
	v, err := replica.OpenNamed(ctx, opts.Vault, opts.Registry, opts.Trail)
	if err != nil {
		return Exported{}, err
	}
	defer v.Close()
	keys := vault.NewKeyring(opts.Keys)
	if !keys.IsEmpty() && v.Last() > 0 && !slices.ContainsFunc(v.Runs(), keys.Holds) {
		return Exported{}, fmt.Errorf("no --key opens any run of %s; trailctl status shows its holder's public key", opts.Vault)
	}
	export := receipt.Export{
		Needs: opts.Scope.needs, Shown: shown, Keys: keys, Recipient: opts.Recipient, Progress: opts.Progress,
		Chooses: func(e *event.Entry) bool {
			return opts.Scope.has(e) && among(opts.Tools, e.Record.Tool) && among(opts.Actors, e.Record.Actor)
		},
	}
	done, err := export.Write(ctx, v, w)
	return Exported{string(v.Settings.Trail), done.Receipts, done.Unopened, done.Damage, done.Format1}, err
}
