package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"trailctl/internal/replica"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/reconcile/internal/audit"
	"trailctl/register"
)

// RestoreOptions say what Restore reads, and where it writes.
type RestoreOptions struct {
	From  string // a replica
	Vault string // a new or empty folder
	Trust Trust
}

// Restored describes the vault that Restore made.
type Restored struct {
	Trail        string `json:"trail"`
	Checkpoints  int    `json:"checkpoints"`
	Later        int    `json:"later_checkpoints"`        // of them, those registered from Trust.Before on
	Unregistered int    `json:"unregistered_checkpoints"` // and those that the bucket stored before then
	Registry     string `json:"registry"`                 // that it goes on with
	Replica      string `json:"replica"`

	// RolledBack says that the vault lacks a trusted checkpoint, so that it can take no further run.
	RolledBack bool `json:"rolled_back"`
	// Reasons say why the vault needs a look before it goes on.
	Reasons []string `json:"reasons"`
}

// A runFault is an error about the first run that a replica does not have as the registry has it.
type runFault struct {
	number int
	cause  error
}

func (u *runFault) Error() string { return u.cause.Error() }

// Restore makes a working vault of a replica, and checks all that it takes. It leaves
// no vault after an error. If a trusted run is damaged, that error wraps vault.ErrDamaged.
func Restore(ctx context.Context, opts RestoreOptions) (Restored, error) {
	if err := vault.CheckRoomToBuild(opts.Vault); err != nil {
		return Restored{}, err
	}
	var leftOut []string
	for last := 0; ; {
		v, view, err := opts.Trust.open(ctx, opts.From, replica.Trust{Restoring: true, Last: last})
		if err != nil {
			return Restored{}, err
		}
		done, err := restore(ctx, v, view, &opts)
		v.Close()
		fault, isRunFault := errors.AsType[*runFault](err)
		if !isRunFault {
			done.Reasons = append(leftOut, done.Reasons...)
			return done, err
		}
		// What an intruder registered must not keep the runs before it from being restored.
		trusted := v.Last()
		if !view.Before.IsZero() {
			if trusted, err = view.Times(ctx, v.Settings.Trail).LastBefore(view.Before, v.Last()); err != nil {
				return Restored{}, err
			}
		}
		last = cmp.Or(fault.number, trusted+1) - 1
		if last < max(1, trusted) || last >= v.Last() {
			return Restored{}, fmt.Errorf("%w: %s: %w; nothing was restored. Reconcile reads the rest where it is, "+
				"and a --trust-before from before that run restores the earlier ones", vault.ErrDamaged, opts.From, fault)
		}
		leftOut = []string{fmt.Sprintf("the runs from %d on were left out: %v", last+1, fault)}
	}
}

func restore(ctx context.Context, v *vault.Vault, view *audit.RegistryView, opts *RestoreOptions) (done Restored, err error) {
	if v.IsFolder() {
		return done, fmt.Errorf("--from: %s is a vault, and no replica; it can be used or copied as it is", opts.From)
	}
	chain, err := audit.CheckChain(ctx, v, view, audit.Need{Has: func(*trail.Extent) bool { return false }})
	if err != nil {
		return done, err
	} else if chain.Grew { // the audit has not seen the new run
		return done, errors.New("a backfill is still adding to this trail; stop it, and restore again")
	}
	if err := cmp.Or(v.Load(vault.Every), checkAnswered(chain), firstRunFault(v, chain)); err != nil {
		return done, err
	}
	err = vault.Build(opts.Vault, v.SettingsText(), func(to *vault.Folder) error {
		if err := takeAll(ctx, to, v); err != nil {
			return err
		}
		if err := to.Refresh(); err != nil {
			return err
		}
		if v.Pruned > 0 {
			if err := to.Prune(ctx, v.Pruned); err != nil {
				return err
			}
		}
		if err := to.CheckPresent(); err != nil {
			return err
		}
		if err := (register.Uploader{Folder: to, Registry: view.Registry}).Resume(ctx); err != nil {
			return err
		}
		return replica.NoteRestored(to, opts.From)
	})
	if err != nil {
		return done, err
	}
	made, err := vault.Open(opts.Vault)
	if err != nil {
		return done, err
	}
	defer made.Close()
	done = Restored{Trail: string(v.Settings.Trail), Checkpoints: v.Last(), Registry: made.Registry(), Replica: replica.Of(v).Address}
	done.describe(v, chain)
	return done, nil
}

func checkAnswered(chain *audit.Chain) error {
	for _, r := range chain.Runs {
		if r.State == audit.Unanswered {
			return errors.New(r.Note)
		}
	}
	if chain.Beyond != nil && chain.Beyond.State == audit.Unanswered {
		return errors.New(chain.Beyond.Note)
	}
	return nil
}

// firstRunFault returns the earliest fault in the chain. Its number is 0 if no fault says where it is.
func firstRunFault(v *vault.Vault, chain *audit.Chain) error {
	var faults []*runFault
	for _, link := range v.Breaks() {
		faults = append(faults, &runFault{link.At, link.Err})
	}
	for _, damage := range chain.Damage {
		if damage.Registration != chain.Beyond {
			faults = append(faults, &runFault{damage.Number, errors.New(damage.Note)})
		}
	}
	if len(faults) == 0 {
		return nil
	}
	place := func(u *runFault) int { return cmp.Or(u.number, v.Last()+1) }
	return slices.MinFunc(faults, func(a, b *runFault) int { return cmp.Compare(place(a), place(b)) })
}

// takeAll copies every run. The small runs of a follow share folders, as they did in their vault.
func takeAll(ctx context.Context, to *vault.Folder, from *vault.Vault) error {
	for runs := from.Runs(); len(runs) > 0; {
		count := 1
		for count < len(runs) && vault.CanShare(runs[0], runs[count]) {
			count++
		}
		err := cmp.Or(ctx.Err(), to.Take(runs[:count]))
		if damage, is := errors.AsType[*vault.Damage](err); is {
			return &runFault{damage.Run, damage.Cause}
		} else if err != nil {
			return err
		}
		runs = runs[count:]
	}
	return nil
}

func (r *Restored) describe(v *vault.Vault, chain *audit.Chain) {
	reasonf := func(format string, args ...any) { r.Reasons = append(r.Reasons, fmt.Sprintf(format, args...)) }
	var before *trail.Manifest
	for _, run := range chain.Runs {
		switch m := &run.Manifest; {
		case run.State == audit.Unregistered:
			r.Unregistered++
		case !run.Later:
		case before == nil:
			reasonf("no checkpoint was registered before --trust-before, so nothing vouches for this trail")
		case m.Order:
			reasonf("checkpoint %d, from after --trust-before, is an order to %s, and it was applied", run.Run.Number, run.Order.Terms.Kind)
		case m.Replica != before.Replica:
			reasonf("checkpoint %d, from after --trust-before, changed the replica or its lock; give the next backfill your --replica and --lock", run.Run.Number)
		case !m.Reading.Equal(before.Reading):
			reasonf("checkpoint %d, from after --trust-before, changed how logs are read, and later backfills inherit that", run.Run.Number)
		}
		before = &run.Manifest
		if run.Later {
			r.Later++
		}
	}
	if beyond := chain.Beyond; beyond != nil {
		r.RolledBack = !beyond.Later
		reasonf("the registry has checkpoint %d, and the replica does not. This vault is evidence, but can take no further run; "+
			"run register on the old vault if there is one and restore again, or start a trail with init --continues", beyond.Number)
	} else if replica.HasUnvouched(v) {
		reasonf("the replica has a run %d that was never registered, and anyone with its credentials could have written it. "+
			"It was left out, with any after it; backfill the logs since run %d again", v.Last()+1, v.Last())
	}
}
