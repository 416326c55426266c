package reconcile

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"trailctl/internal/event"
	"trailctl/internal/replica"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/reconcile/internal/audit"
)

// An Account says how far the answer of Search, Recover or Export can be relied on.
type Account struct {
	Trail     string
	Rehearsal bool     // the registry is a local file
	Damage    []string // what disagrees with the registry or with its own hashes, and was left out
	Doubts    []string // why the answer may not be whole or vouched for, a sentence each
	Notes     []string
}

// An inquiry is an open vault, and those of its blocks that a Selection can need.
type inquiry struct {
	*Selection
	vault *vault.Vault
	keys  *vault.Keyring

	// These are nil if no registry is asked.
	view *audit.RegistryView
	runs map[*vault.Run]*audit.Run

	covered event.Span
	blocks  []*vault.Block // in the trail's order
	placed  map[trail.Ref]*vault.Block
	sealed  bool // rows are read with their sealed records
	links

	mu       sync.Mutex
	account  Account
	damage   map[string]bool
	unopened map[int]bool // runs
}

// inquire opens the vault, and checks its chain: against the registry if it is told to ask one. The caller closes the vault.
func inquire(ctx context.Context, s *Selection, ask bool) (*inquiry, error) {
	if err := s.validate(); err != nil {
		return nil, err
	}
	q := &inquiry{Selection: s, keys: vault.NewKeyring(s.Keys), damage: map[string]bool{}, unopened: map[int]bool{}}
	var err error
	if ask {
		q.vault, q.view, err = s.Trust.open(ctx, s.Vault, replica.Trust{})
	} else {
		q.vault, err = replica.OpenNamed(ctx, s.Vault, "", s.Trust.Trail)
	}
	if err != nil {
		return nil, err
	}
	v := q.vault
	q.account.Trail = string(v.Settings.Trail)
	switch {
	case !q.keys.IsEmpty() && v.Last() > 0 && !slices.ContainsFunc(v.Runs(), q.keys.Holds):
		err = fmt.Errorf("no --key opens any run of %s; trailctl status shows its holder's public key", s.Vault)
	case ask:
		err = q.checkChain(ctx)
	default:
		err = q.checkLinks()
	}
	if err != nil {
		v.Close()
		return nil, err
	}
	return q, nil
}

func (q *inquiry) checkChain(ctx context.Context) error {
	chain, err := audit.CheckChain(ctx, q.vault, q.view, audit.Need{Since: q.Scope.Since, Has: q.reach().needs})
	if err != nil {
		return err
	}
	q.runs = map[*vault.Run]*audit.Run{}
	for _, r := range chain.Runs {
		q.runs[r.Run] = r
		q.covered.Join(r.Covers)
	}
	for _, d := range chain.Damage {
		q.report(d.Note)
	}
	t := newTally(q.view, event.Hash{}, false, nil)
	audited := &auditedVault{Chain: chain, vault: q.vault, view: q.view, runs: q.runs}
	stateChain(t, audited, &Options{Scope: q.Scope, Trust: q.Trust})
	stateOrders(t, audited)
	t.stateAnchor()
	q.account.Rehearsal, q.account.Doubts, q.account.Notes = t.Rehearsal, t.Doubts, t.Notes
	return nil
}

// checkLinks checks what can be checked with no registry.
func (q *inquiry) checkLinks() error {
	if !q.Trust.Before.IsZero() {
		return errors.New("--trust-before needs the registry's times; name it with --registry")
	}
	if err := q.vault.Load(func(t *trail.Totals) bool { return t.Last > q.vault.Pruned && q.reach().needs(t.Extent()) }); err != nil {
		return err
	}
	for _, link := range q.vault.Breaks() {
		q.report(link.Err.Error())
	}
	for _, r := range q.vault.Runs() {
		if r.Fault != nil {
			q.report(r.Fault.Error())
		} else if len(q.Trust.Signers) > 0 && !slices.Contains(q.Trust.Signers, r.Checkpoint.Signer()) {
			q.report(fmt.Sprintf("checkpoint %d is not signed by any --signer", r.Number))
		}
	}
	return nil
}

// joinReach is how long after the end of a scope a call's response is looked for.
const joinReach = 24 * time.Hour

// reach is the scope of all that can be joined to a selected call.
func (q *inquiry) reach() Scope {
	if q.Scope.Until.IsZero() {
		return Scope{Since: q.Scope.Since}
	}
	return Scope{Since: q.Scope.Since, Until: q.Scope.Until.Add(joinReach)}
}

// findBlocks lists the blocks within reach. It leaves out the runs that the registry contradicts.
func (q *inquiry) findBlocks() error {
	need := audit.Need{Has: q.reach().needs}
	q.placed = map[trail.Ref]*vault.Block{}
	for _, r := range q.vault.Runs() {
		if checked := q.runs[r]; q.view != nil && (checked == nil || checked.State == audit.Contradicted) {
			continue
		}
		for _, segment := range slices.DeleteFunc(r.Segments(), func(s *vault.Segment) bool { return !need.Segment(s) }) {
			blocks, err := segment.Blocks()
			if err := q.survive(err); err != nil {
				return err
			}
			for _, b := range blocks {
				if segment.Kind == event.SecondVersion || need.Has(&b.Extent) {
					q.blocks, q.placed[trail.Ref{Run: r.Number, Kind: segment.Kind, Seq: b.First()}] = append(q.blocks, b), b
				}
			}
		}
	}
	pruned, err := q.vault.PrunedTime()
	if since := q.Scope.Since; pruned.Valid && !q.Scope.timed() {
		q.notef("The runs up to %s were pruned by an order.", pruned)
	} else if pruned.Valid && !since.After(pruned.UTC()) {
		q.doubtf("The runs up to %s were pruned by an order, so their calls are not among these.", pruned)
	}
	return err
}

// blocksOf returns the blocks that can hold a selected entry of some kinds.
func (q *inquiry) blocksOf(kinds ...event.Kind) []*vault.Block {
	withParts := map[*vault.Block]bool{}
	for part, call := range q.callOf {
		withParts[part.block] = withParts[part.block] || q.Scope.needs(&call.block.Extent)
	}
	return slices.DeleteFunc(slices.Clone(q.blocks), func(b *vault.Block) bool {
		kind := b.Segment.Kind
		return !slices.Contains(kinds, kind) || kind != event.SecondVersion && !q.Scope.needs(&b.Extent) && !withParts[b]
	})
}

// spotOf finds an entry, if it is within reach.
func (q *inquiry) spotOf(ref trail.Ref) (spot, bool) {
	row := ref.Seq % trail.BlockEntries
	b := q.placed[trail.Ref{Run: ref.Run, Kind: ref.Kind, Seq: ref.Seq - row}]
	return spot{b, int(row)}, b != nil && 0 <= row && row < b.Entries
}

// judge gives the verdict of a check of the vault alone.
func (q *inquiry) judge(r *vault.Run, e *trail.Entry) (Verdict, string) {
	registration := &q.runs[r].Registration
	return (&facts{
		registration: registration, isOther: e.Kind == event.Other, secondVersion: e.Kind == event.SecondVersion,
		late: q.view.IsLate(registration, e.Record.Time), covered: q.covered.Surrounds(e.Record.Time),
	}).verdict()
}

func (q *inquiry) report(damage string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.damage[damage] = true
}

// survive reports an error that is the vault's fault, and returns one that is the system's.
func (q *inquiry) survive(err error) error {
	if damage, ok := errors.AsType[*vault.Damage](err); ok {
		err = damage.Cause
	}
	if err == nil || vault.Unavailable(err) {
		return err
	}
	q.report(err.Error())
	return nil
}

func (q *inquiry) doubtf(format string, args ...any) {
	q.account.Doubts = append(q.account.Doubts, fmt.Sprintf(format, args...))
}

func (q *inquiry) notef(format string, args ...any) {
	q.account.Notes = append(q.account.Notes, fmt.Sprintf(format, args...))
}

func (q *inquiry) conclude() Account {
	if runs := slices.Sorted(maps.Keys(q.unopened)); len(runs) > 0 {
		q.doubtf("No --key opens the events of run %d, or of %d runs in all; status --key names the key.", runs[0], len(runs))
	}
	q.account.Damage = slices.Sorted(maps.Keys(q.damage))
	return q.account
}

// A headcount counts the entries that a Search or a Recover met.
type headcount struct {
	verdicts Totals // of those that it took
	erased   int64  // in the scope's time
}

// countErased counts an entry if it is erased, and may have been selected.
func (c *headcount) countErased(e *trail.Entry, scope Scope) {
	if e != nil && e.Erased && scope.hasTime(e.First().Time) {
		c.erased++
	}
}

func (c *headcount) add(other *headcount) {
	for _, v := range Verdicts {
		*c.verdicts.counter(v) += other.verdicts.Of(v)
	}
	c.erased += other.erased
}

func (c *headcount) state(q *inquiry) {
	for _, said := range []struct {
		n    int64
		what string
	}{
		{c.verdicts.Modified, "Second versions of registered calls, which reconcile judges"},
		{c.verdicts.Uncovered + c.verdicts.Inserted, "Registered after --trust-before, so that nothing vouches for them"},
		{c.verdicts.Late, "Registered long after their time, so that only --trust-before can decide"},
		{c.verdicts.Unverified, "Not confirmed by the registry"},
	} {
		if said.n > 0 {
			q.doubtf("%s: %d of these.", said.what, said.n)
		}
	}
	if s, covered := q.Scope, spanOf(q.covered); !q.covered.IsZero() && (s.Until.After(covered.To) || s.Since.After(covered.To) || !s.Since.IsZero() && s.Since.Before(covered.From)) {
		q.notef("The trusted checkpoints cover only %s to %s.", q.covered.From, q.covered.To)
	}
	if c.erased > 0 {
		q.notef("Erased by an order, and so left out: %d of this time's entries.", c.erased)
	}
}
