package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"trailctl/internal/compare"
	"trailctl/internal/event"
	"trailctl/internal/parallel"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/reconcile/internal/audit"
)

// An auditedVault is the part of a vault that the scope needs, checked against the registry and indexed.
type auditedVault struct {
	*audit.Chain
	vault *vault.Vault
	view  *audit.RegistryView
	runs  map[*vault.Run]*audit.Run

	index        *compare.Index
	joins        joins
	faulty       map[*compare.Block][]bool // for each row of a block that is not sound
	fingerprints map[*compare.Block]uint64 // of each inspected block, to notice if it changes during the check
	hosts        map[string]bool           // the hosts that have an entry in the scope, if that names any
	covered      event.Span
	lost         []event.Span // where the vault has lost entries that the log may have
}

// auditVault recomputes the root and the leaf of every entry in the scope, and checks them against their checkpoints.
func auditVault(ctx context.Context, v *vault.Vault, view *audit.RegistryView, opts *Options) (*auditedVault, error) {
	need := audit.Need{Since: opts.Scope.Since, Has: opts.Scope.needs}
	chain, err := audit.CheckChain(ctx, v, view, need)
	if err != nil {
		return nil, err
	}
	a := &auditedVault{
		Chain: chain, vault: v, view: view, runs: map[*vault.Run]*audit.Run{}, index: compare.NewIndex(v),
		faulty: map[*compare.Block][]bool{}, fingerprints: map[*compare.Block]uint64{}, hosts: map[string]bool{},
	}
	var blocks []*vault.Block
	for _, r := range a.Runs {
		a.runs[r.Run] = r
		for _, segment := range r.Segments() {
			if !need.Segment(segment) {
				continue
			}
			all, err := segment.Blocks()
			if vault.Unavailable(err) {
				return nil, err
			} else if err != nil {
				a.index.Forget(segment)
				a.lose(r, segment.Span)
				a.report(r, fmt.Sprintf("%v, so %d entries cannot be checked", err, segment.Entries))
			}
			for _, b := range all {
				if need.Block(b) {
					blocks = append(blocks, b)
				}
			}
		}
	}
	if err := a.inspect(ctx, blocks, opts); err != nil {
		return nil, err
	}
	a.settleCovered()
	a.joins.settle()
	a.index.Damaged = func(err error) error {
		if damage, ok := errors.AsType[*vault.Damage](err); ok {
			a.report(unjudgedRun, damage.Cause.Error())
			return nil
		}
		return err
	}
	return a, nil
}

// settleCovered computes the covered span. It leaves out pruned time, and the last minute
// of a running follow: a call that the trail lacks then need not be an insertion.
func (a *auditedVault) settleCovered() {
	from, to := int64(math.MinInt64), int64(math.MaxInt64)
	if a.Pruned.Valid {
		from = a.Pruned.Millis + 1
	}
	if a.view.Before.IsZero() && a.vault.IsFollowed() { // lines come a little out of order, and its next run may have them
		to = time.Now().Add(-time.Minute).UnixMilli()
	}
	for _, r := range a.Runs {
		if c := &r.Covers; !c.IsZero() {
			// A run that lies wholly after the upper limit still shows that the time up to that limit is covered.
			c.From.Millis = min(max(c.From.Millis, from), to)
			c.To.Millis = min(c.To.Millis, to)
			if c.To.Millis < from {
				*c = event.Span{}
			}
		}
		a.covered.Join(r.Covers)
	}
}

// unjudgedRun stands for a run that was read only because a log's event could be in it. No entry of it is judged.
var unjudgedRun = &audit.Run{Run: &vault.Run{}}

func (a *auditedVault) runOf(r *vault.Run) *audit.Run { return cmp.Or(a.runs[r], unjudgedRun) }

// report records damage once, although every block of a segment can show the same.
func (a *auditedVault) report(r *audit.Run, note string) {
	d := audit.Damage{Registration: &r.Registration, Note: note}
	recent := a.Damage[max(0, len(a.Damage)-trail.SegmentBlocks):]
	if !slices.Contains(recent, d) {
		a.Damage = append(a.Damage, d)
	}
}

func (a *auditedVault) lose(r *audit.Run, span event.Span) {
	if !r.Later {
		a.lost = append(a.lost, span)
	}
}

func (a *auditedVault) inspect(ctx context.Context, blocks []*vault.Block, opts *Options) error {
	var total, done, events int64
	for _, b := range blocks {
		total += b.Entries
		events += b.Entries + min(b.Answered, b.Entries)
	}
	a.index.Reserve(int(min(events, 1<<26))) // a hostile manifest can claim any number
	var sound int64                          // of the current segment's entries
	var segment *vault.Segment
	return parallel.Map(ctx, parallel.Each(blocks, (*vault.Block).LargestPack),
		func(_ context.Context, b *vault.Block) (*audit.Inspection, error) { return audit.InspectWithEvents(b) },
		func(b *vault.Block, in *audit.Inspection) error {
			if err := a.add(b, in, opts); err != nil {
				return err
			}
			if b.Segment != segment {
				segment, sound = b.Segment, 0
			}
			if in.Sound() {
				sound += b.Entries
			}
			if sound == segment.Entries { // the file could still hold rows beyond those that were checked
				if err := segment.CheckNothingAdded(b); vault.Unavailable(err) {
					return err
				} else if err != nil {
					a.report(a.runs[b.Run()], err.Error())
				}
			}
			done += b.Entries
			opts.progress("checking the vault", done, total)
			return nil
		})
}

func (a *auditedVault) add(b *vault.Block, in *audit.Inspection, opts *Options) error {
	r := a.runs[b.Run()]
	for _, note := range in.Damage {
		a.report(r, note)
	}
	if in.Lost {
		a.lose(r, b.Span)
	}
	expected := func(row, half int) bool {
		e := &in.Entries[row]
		if e.Kind == event.SecondVersion || e.Erased {
			return false
		}
		if in.Faults[row] != "" { // its time and labels cannot be believed, so no scope excludes it
			return true
		}
		t := e.Events()[half].Time
		return opts.Scope.has(&e.Entry) && (!t.Valid || opts.Scope.hasTime(t))
	}
	block, err := a.index.AddBlock(b, in.Entries, expected)
	if err != nil {
		return err
	}
	a.fingerprints[block] = in.Fingerprint
	if !in.Sound() {
		a.faulty[block] = faultyRows(in)
	}
	for row := range a.index.Rows(block) {
		e := &in.Entries[row.Number]
		if len(opts.Scope.Hosts) > 0 && a.index.Expected(row.First()) {
			a.hosts[row.Stream.Host] = true
		}
		a.joins.add(&e.Entry, row)
		if r.Covers != r.Manifest.Past && e.Kind != event.SecondVersion {
			r.Cover(event.Span{From: e.Request.StatedTime(), To: e.Response.StatedTime()})
		}
	}
	return nil
}

func faultyRows(in *audit.Inspection) []bool {
	rows := make([]bool, len(in.Faults))
	for i, fault := range in.Faults {
		rows[i] = fault != ""
	}
	return rows
}

func (a *auditedVault) isFaulty(b *compare.Block, row int) bool {
	return a.faulty[b] != nil && a.faulty[b][row]
}

// reread returns a block's rows for a later step, as they were when they were checked.
func (a *auditedVault) reread(b *compare.Block) (in *audit.Inspection, err error) {
	before, inspected := a.fingerprints[b]
	in = new(audit.Inspection)
	switch {
	case a.faulty[b] != nil:
		in, err = audit.Inspect(b.Block)
	case inspected:
		in.Entries, err = b.ReadUncheckedFields()
		in.Fingerprint = audit.Fingerprint(in.Entries)
	default:
		in.Entries, err = b.Read()
	}
	if vault.Unavailable(err) {
		return nil, err
	}
	if err != nil || in.Fingerprint != before {
		return nil, fmt.Errorf("%s changed during the check; reconcile a copy that nothing else can write to", b.Segment.Name())
	}
	return in, nil
}
