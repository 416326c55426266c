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

	index   *compare.Index
	joins   joins
	faulty  map[*compare.Block][]bool // for each row of a block that is not sound
	prints  map[*compare.Block]uint64 // of each block that was inspected
	hosts   map[string]bool           // those of the scope's that have an entry in it
	covered event.Span
	lost    []event.Span // where the vault has lost entries that the log may have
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
		faulty: map[*compare.Block][]bool{}, prints: map[*compare.Block]uint64{}, hosts: map[string]bool{},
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
			blocks = append(blocks, slices.DeleteFunc(all, func(b *vault.Block) bool { return segment.Kind != event.SecondVersion && !need.Has(&b.Extent) })...)
		}
	}
	if err := a.inspect(ctx, blocks, opts); err != nil {
		return nil, err
	}
	a.settleCovered()
	a.joins.settle()
	a.index.Damaged = func(err error) error {
		if damage, ok := errors.AsType[*vault.Damage](err); ok {
			a.report(outOfScope, damage.Cause.Error())
			return nil
		}
		return err
	}
	return a, nil
}

// settleCovered leaves out of the covered span the times in which a call that the trail lacks need not be an insertion.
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
			// A run that lies wholly after that still shows that the time up to it is covered.
			if c.From.Millis, c.To.Millis = min(max(c.From.Millis, from), to), min(c.To.Millis, to); c.To.Millis < from {
				*c = event.Span{}
			}
		}
		a.covered.Join(r.Covers)
	}
}

// outOfScope stands for a run that was read only because a log's event could be in it. No entry of it is judged.
var outOfScope = &audit.Run{Run: &vault.Run{}}

func (a *auditedVault) runOf(r *vault.Run) *audit.Run { return cmp.Or(a.runs[r], outOfScope) }

func (a *auditedVault) report(r *audit.Run, note string) {
	if d := (audit.Damage{Registration: &r.Registration, Note: note}); !slices.Contains(a.Damage[max(0, len(a.Damage)-trail.SegmentBlocks):], d) {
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
		total, events = total+b.Entries, events+b.Entries+min(b.Answered, b.Entries)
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
			if sound == segment.Entries { // a query on the file could still see more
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
	block, err := a.index.AddBlock(b, in.Entries, func(row, half int) bool {
		e := &in.Entries[row].Entry
		t := e.Events()[half].Time
		return e.Kind != event.SecondVersion && !in.Entries[row].Erased && (in.Faults[row] != "" || opts.Scope.has(e) && (!t.Valid || opts.Scope.hasTime(t)))
	})
	if err != nil {
		return err
	}
	if a.prints[block] = in.Print; !in.Sound() {
		a.faulty[block] = faultyRows(in)
	}
	for row := range a.index.Rows(block) {
		e := &in.Entries[row.Number]
		if len(opts.Scope.Hosts) > 0 && a.index.Expected(row.First()) {
			a.hosts[row.Stream.Host] = true
		}
		if a.joins.add(&e.Entry, row); r.Covers != r.Manifest.Past && e.Kind != event.SecondVersion {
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
	before, inspected := a.prints[b]
	switch in = new(audit.Inspection); {
	case a.faulty[b] != nil:
		in, err = audit.Inspect(b.Block)
	case inspected:
		in.Entries, err = b.Skim()
		in.Print = audit.Fingerprint(in.Entries)
	default:
		in.Entries, err = b.Read()
	}
	if err != nil && !vault.Unavailable(err) || err == nil && in.Print != before {
		return nil, fmt.Errorf("%s changed during the check; reconcile a copy that nothing else can write to", b.Segment.Name())
	}
	return in, err
}
