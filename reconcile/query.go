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

// A query is what Search, Recover and Export share: an open vault, and those of its blocks that a Selection can need.
type query struct {
	*Selection
	vault *vault.Vault
	keys  *vault.Keyring

	// These are nil if no registry is asked.
	view *audit.RegistryView
	runs map[*vault.Run]*audit.Run

	covered event.Span
	blocks  []*vault.Block             // in the trail's order
	placed  map[trail.Ref]*vault.Block // by their first entries
	sealed  bool                       // rows are read with their sealed records
	callParts

	mu       sync.Mutex
	account  Account
	damage   map[string]bool
	unopened map[int]bool // the numbers of the runs that no key opens
}

// openQuery opens the vault and checks its chain, against the registry if askRegistry is set. The caller closes the vault.
func openQuery(ctx context.Context, s *Selection, askRegistry bool) (*query, error) {
	if err := s.validate(); err != nil {
		return nil, err
	}
	q := &query{Selection: s, keys: vault.NewKeyring(s.Keys), damage: map[string]bool{}, unopened: map[int]bool{}}
	var err error
	if askRegistry {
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
	case askRegistry:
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

func (q *query) checkChain(ctx context.Context) error {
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
	// The doubts about the chain and the orders are the ones that Run would state.
	t := newTally(q.view, event.Hash{}, false, nil)
	audited := &auditedVault{Chain: chain, vault: q.vault, view: q.view, runs: q.runs}
	stateChain(t, audited, &Options{Scope: q.Scope, Trust: q.Trust})
	stateOrders(t, audited)
	t.stateAnchor()
	q.account.Rehearsal, q.account.Doubts, q.account.Notes = t.Rehearsal, t.Doubts, t.Notes
	return nil
}

// checkLinks checks what can be checked with no registry.
func (q *query) checkLinks() error {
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
func (q *query) reach() Scope {
	if q.Scope.Until.IsZero() {
		return Scope{Since: q.Scope.Since}
	}
	return Scope{Since: q.Scope.Since, Until: q.Scope.Until.Add(joinReach)}
}

// prepare finds the blocks to read and, if withParts is set, the parts of their calls. That costs a pass over the blocks.
func (q *query) prepare(ctx context.Context, withParts bool) error {
	if err := q.findBlocks(); err != nil || !withParts {
		return err
	}
	return q.findParts(ctx)
}

// findBlocks lists the blocks within reach. It leaves out the runs that the registry contradicts.
func (q *query) findBlocks() error {
	need := audit.Need{Has: q.reach().needs}
	q.placed = map[trail.Ref]*vault.Block{}
	for _, r := range q.vault.Runs() {
		if checked := q.runs[r]; q.view != nil && (checked == nil || checked.State == audit.Contradicted) {
			continue
		}
		for _, segment := range slices.DeleteFunc(r.Segments(), func(s *vault.Segment) bool { return !need.Segment(s) }) {
			blocks, err := segment.Blocks()
			if err := q.reportIfDamage(err); err != nil {
				return err
			}
			for _, b := range blocks {
				if need.Block(b) {
					q.blocks = append(q.blocks, b)
					q.placed[trail.Ref{Run: r.Number, Kind: segment.Kind, Seq: b.First()}] = b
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
func (q *query) blocksOf(kinds ...event.Kind) []*vault.Block {
	withParts := map[*vault.Block]bool{}
	for part, call := range q.callOf {
		withParts[part.block] = withParts[part.block] || q.Scope.needs(&call.block.Extent)
	}
	return slices.DeleteFunc(slices.Clone(q.blocks), func(b *vault.Block) bool {
		kind := b.Segment.Kind
		return !slices.Contains(kinds, kind) || kind != event.SecondVersion && !q.Scope.needs(&b.Extent) && !withParts[b]
	})
}

// positionOf finds an entry, if it is within reach.
func (q *query) positionOf(ref trail.Ref) (position, bool) {
	row := ref.Seq % trail.BlockEntries
	b := q.placed[trail.Ref{Run: ref.Run, Kind: ref.Kind, Seq: ref.Seq - row}]
	return position{b, int(row)}, b != nil && 0 <= row && row < b.Entries
}

// judge gives an entry the verdict that Run would give it with no log.
func (q *query) judge(r *vault.Run, e *trail.Entry) (Verdict, string) {
	registration := &q.runs[r].Registration
	return (&facts{
		registration: registration, isOther: e.Kind == event.Other, secondVersion: e.Kind == event.SecondVersion,
		late: q.view.IsLate(registration, e.Record.Time), covered: q.covered.Surrounds(e.Record.Time),
	}).verdict()
}

func (q *query) report(damage string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.damage[damage] = true
}

// reportIfDamage records an error as damage if it is the vault's fault, and then returns nil. It returns any other error.
func (q *query) reportIfDamage(err error) error {
	if damage, ok := errors.AsType[*vault.Damage](err); ok {
		err = damage.Cause
	}
	if err == nil || vault.Unavailable(err) {
		return err
	}
	q.report(err.Error())
	return nil
}

func (q *query) doubtf(format string, args ...any) {
	q.account.Doubts = append(q.account.Doubts, fmt.Sprintf(format, args...))
}

func (q *query) notef(format string, args ...any) {
	q.account.Notes = append(q.account.Notes, fmt.Sprintf(format, args...))
}

func (q *query) conclude() Account {
	if runs := slices.Sorted(maps.Keys(q.unopened)); len(runs) > 0 {
		q.doubtf("No --key opens the events of run %d, or of %d runs in all; status --key names the key.", runs[0], len(runs))
	}
	q.account.Damage = slices.Sorted(maps.Keys(q.damage))
	return q.account
}
