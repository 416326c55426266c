package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"trailctl/commit"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/seal"
)

// A block is a block of the vault that the scope needs.
type block struct {
	run     *run
	segment *vault.Segment
	number  int  // in its segment
	last    bool // no later block of the segment is needed
	whole   bool // no row of it is damaged
	slots   []slot

	partners []*stray // for each row, once any is paired
}

func (b *block) extent() *trail.Block { return &b.segment.Index.Blocks[b.number] }

func (b *block) largestPack() (size int64) {
	for _, pack := range b.extent().Packs {
		size = max(size, pack.Size)
	}
	return size
}

// An inspection is a block's rows as the vault has them now, and what is wrong with them.
type inspection struct {
	calls  []trail.Call
	roots  []commit.Hash // recomputed
	faults []string      // for each call; empty if it is sound
	damage []string      // what is no one call's fault
	lost   bool          // the block may have had calls that are not among these
}

func (in *inspection) sound() bool {
	return len(in.damage) == 0 && !slices.ContainsFunc(in.faults, func(fault string) bool { return fault != "" })
}

// checkBlocks recomputes the roots of the calls in the scope, checks them
// against their checkpoints, and indexes their events.
func (c *check) checkBlocks(ctx context.Context) error {
	var total, done int64
	for _, r := range c.runs {
		for i := range r.Manifest.Segments {
			if err := c.openSegment(r, i); err != nil {
				return err
			}
		}
	}
	for _, b := range c.blocks {
		total += b.extent().Calls
	}
	var reported []string // of the current segment
	number, sound, opened := 0, true, 0
	return inOrder(ctx, slices.Values(c.blocks), (*block).largestPack, inspectStored, func(b *block, in *inspection) error {
		c.index.add(number, b, in, c.Scope, len(c.Inputs) > 0)
		number, opened, done = number+1, opened+1, done+b.extent().Calls
		c.progress("checking the vault", done, total)
		b.whole = in.sound()
		if in.lost {
			c.lost = append(c.lost, b.extent().Span)
		}
		if sound = sound && b.whole; b.last && sound && opened == len(b.segment.Index.Blocks) {
			// The calls are sound, but a query on the file could still see more.
			if err := b.segment.CheckFiles(); vault.Unavailable(err) {
				return err
			} else if err != nil {
				in.damage = append(in.damage, err.Error())
			}
		}
		for _, note := range in.damage {
			if !slices.Contains(reported, note) {
				reported = append(reported, note)
				if err := c.reportVault(&b.run.standing, note); err != nil {
					return err
				}
			}
		}
		if b.last {
			b.segment.Close()
			reported, sound, opened = nil, true, 0
		}
		return nil
	})
}

func (c *check) openSegment(r *run, i int) error {
	extent := &r.Manifest.Segments[i].Extent
	if !c.Scope.needs(extent) {
		return nil
	}
	segment, err := r.OpenSegment(i)
	if vault.Unavailable(err) {
		return err
	} else if err != nil {
		c.lost = append(c.lost, extent.Span)
		return c.reportVault(&r.standing, fmt.Sprintf("%v, so %d calls cannot be checked", err, extent.Calls))
	}
	first := len(c.blocks)
	for number := range segment.Index.Blocks {
		if c.Scope.needs(&segment.Index.Blocks[number].Extent) {
			c.blocks = append(c.blocks, &block{run: r, segment: segment, number: number})
		}
	}
	if len(c.blocks) > maxBlocks {
		return errors.New("the scope holds over two billion calls; narrow it with --since and --until")
	}
	if len(c.blocks) > first {
		c.blocks[len(c.blocks)-1].last = true
	}
	return nil
}

// inspectStored inspects a block's rows and its sealed events.
func inspectStored(_ context.Context, b *block) (*inspection, error) {
	in, err := inspect(b)
	if err != nil {
		return nil, err
	}
	for _, pack := range b.extent().Packs {
		if _, err := b.segment.Sealed(pack); vault.Unavailable(err) {
			return nil, err
		} else if err != nil {
			in.damage = append(in.damage, err.Error())
		}
	}
	return in, nil
}

// inspect pins damage on single rows where the block's root allows it.
func inspect(b *block) (*inspection, error) {
	calls, whole, err := b.segment.Salvage(b.number)
	if vault.Unavailable(err) {
		return nil, err
	} else if err != nil {
		return &inspection{damage: []string{err.Error()}, lost: true}, nil
	}
	in := &inspection{}
	name := fmt.Sprintf("block %d of %s", b.number+1, b.segment.Name())
	if want := b.extent().Calls; int64(len(calls)) != want {
		in.damage = append(in.damage, fmt.Sprintf("%s has %d rows, and its checkpoint vouches for %d", name, len(calls), want))
	}
	in.calls = calls[:min(len(calls), trail.BlockCalls)]
	if in.roots, _, err = trail.Roots(in.calls); err != nil {
		return nil, err
	}
	in.faults = make([]string, len(in.calls))
	for i := range in.calls {
		switch call := &in.calls[i]; {
		case call.Root != in.roots[i]:
			in.faults[i] = "the vault's row was edited: its record and randomness do not give its root"
		case seal.HashDocument(call.Sealed) != call.DocHash:
			in.faults[i] = "the vault's sealed record was replaced: it does not give its docHash"
		}
	}
	if in.lost = trail.TreeOf(in.calls).Root() != b.extent().Root && !in.restoreRoots(b); in.lost {
		for i := range in.faults {
			in.faults[i] = "the rows of " + name + " do not give the root that its checkpoint vouches for"
		}
	} else if !whole && in.sound() {
		in.damage = append(in.damage, "the sources, lines or hints in "+name+" were edited")
	}
	return in, nil
}

// restoreRoots mends the rows if only their root column was edited.
func (in *inspection) restoreRoots(b *block) bool {
	restored := slices.Clone(in.calls)
	for i := range restored {
		restored[i].Root = in.roots[i]
	}
	if trail.TreeOf(restored).Root() != b.extent().Root {
		return false
	}
	in.calls = restored
	return true
}

// reread returns a block's rows for a later step. The digest shows that a whole
// block is still the one that was checked.
func (b *block) reread() (*inspection, error) {
	in := &inspection{faults: make([]string, len(b.slots))}
	same := true
	var err error
	if b.whole {
		in.calls, same, err = b.segment.Salvage(b.number)
	} else {
		in, err = inspect(b)
	}
	if err != nil {
		return nil, err
	}
	same = same && len(in.calls) == len(b.slots)
	for i := 0; same && i < len(b.slots); i++ {
		same = b.slots[i].has(faulty) == (in.faults[i] != "")
	}
	if !same {
		return nil, fmt.Errorf("%s changed during the check; reconcile a copy that nothing else can write to", b.segment.Name())
	}
	return in, nil
}
