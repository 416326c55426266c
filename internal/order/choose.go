package order

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"time"

	"trailctl/internal/event"
	"trailctl/internal/join"
	"trailctl/internal/parallel"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/seal"
)

// A Choice says which entries to erase. Those that are joined to them go too.
type Choice struct {
	// Since and Until, if they are set, bound the times of all that Has accepts.
	Since, Until time.Time
	Has          func(*event.Entry) bool
	// Matches, if set, must also accept one of an entry's events.
	Matches func(text []byte) bool
}

// joinedWithin is how long before or after an entry one that is joined to it is looked for.
const joinedWithin = 7 * 24 * time.Hour

// A chosenBlock is a block, and a bit for each of its entries that is to be erased.
type chosenBlock struct {
	*vault.Block
	bits big.Int
}

// A place is where an entry lies among a chooser's blocks.
type place struct{ block, row int }

// A chooser finds the entries to erase.
type chooser struct {
	Choice
	keys   *vault.Keyring
	blocks []chosenBlock
	takes  map[place][]place // what goes with an entry, if that is chosen
}

func choose(ctx context.Context, v *vault.Vault, keys *vault.Keyring, choice Choice) ([]chosenBlock, error) {
	needs := func(x *trail.Extent) bool {
		return x.Untimed || !x.Span.To.UTC().Before(choice.Since.Add(-joinedWithin)) &&
			(choice.Until.IsZero() || x.Span.From.UTC().Before(choice.Until.Add(joinedWithin)))
	}
	if err := v.Load(func(t *trail.Totals) bool { return t.Last > v.Pruned && needs(t.Extent()) }); err != nil {
		return nil, err
	}
	c := &chooser{Choice: choice, keys: keys, takes: map[place][]place{}}
	var all []*vault.Block
	for _, run := range v.Runs() {
		for _, segment := range run.Segments() {
			if segment.Kind != event.SecondVersion && !needs(&segment.Extent) {
				continue
			}
			blocks, err := segment.Blocks()
			if err != nil {
				return nil, run.Damaged(err)
			}
			all = append(all, blocks...)
		}
	}
	for _, b := range all {
		c.blocks = append(c.blocks, chosenBlock{Block: b})
	}
	if err := cmp.Or(v.CheckChain(), c.scan(ctx)); err != nil {
		return nil, err
	}
	if err := join.Find(ctx, all, (*vault.Block).Read, c.link); err != nil {
		return nil, err
	}
	for at := range c.takes {
		if c.has(at) {
			c.spread(at)
		}
	}
	return slices.DeleteFunc(c.blocks, func(b chosenBlock) bool { return b.bits.Sign() == 0 }), nil
}

// scan chooses the entries that meet the conditions themselves, and ties each form of an event to its original.
func (c *chooser) scan(ctx context.Context) error {
	numbers, firsts := make([]int, len(c.blocks)), map[trail.Ref]int{}
	for i, b := range c.blocks {
		numbers[i], firsts[trail.Ref{Run: b.Run().Number, Kind: b.Segment.Kind, Seq: b.First()}] = i, i
	}
	return parallel.Map(ctx, parallel.Each(numbers, func(i int) int64 { return c.blocks[i].LargestPack() }),
		func(_ context.Context, i int) (map[int]trail.Ref, error) { return c.scanBlock(&c.blocks[i]) },
		func(i int, originals map[int]trail.Ref) error {
			for row, of := range originals {
				originalRow := of.Seq % trail.BlockEntries
				if block, found := firsts[trail.Ref{Run: of.Run, Kind: of.Kind, Seq: of.Seq - originalRow}]; found {
					c.tie(place{i, row}, place{block, int(originalRow)})
				}
			}
			return nil
		})
}

// scanBlock returns, by row, the original of each second version or cut.
func (c *chooser) scanBlock(b *chosenBlock) (map[int]trail.Ref, error) {
	entries, err := b.Read()
	if err != nil {
		return nil, err
	}
	// Neighbours go together if they are of one event with several calls, or are a request and its answer.
	type kin struct {
		hash       event.Hash
		number     uint64 // the line, or the session
		id, method string
		stream     event.Stream
	}
	kinOf := func(e *trail.Entry) kin {
		if e.Kind == event.Other && e.ID != "" && e.Role != event.LoneResponse {
			return kin{number: e.Session, id: e.ID, method: e.Method, stream: e.Stream}
		}
		return kin{hash: e.First().Hash, number: uint64(e.Columns.Line)}
	}
	originals, chosen, events := map[int]trail.Ref{}, map[kin]bool{}, b.Events(c.keys)
	for i := range entries {
		e := &entries[i]
		if e.Erased {
			continue
		}
		has := c.Has(&e.Entry)
		if has && c.Matches != nil {
			texts, err := events.Of(e)
			if err != nil {
				return nil, unopened(b.Block, err)
			}
			has = slices.ContainsFunc(texts[:], func(text []byte) bool { return len(text) > 0 && c.Matches(text) })
		}
		if has {
			chosen[kinOf(e)] = true
		}
		if e.Of != (trail.Ref{}) {
			originals[i] = e.Of
		}
	}
	for i := 0; len(chosen) > 0 && i < len(entries); i++ {
		if !entries[i].Erased && chosen[kinOf(&entries[i])] {
			b.bits.SetBit(&b.bits, i, 1)
		}
	}
	return originals, nil
}

func unopened(b *vault.Block, err error) error {
	if errors.Is(err, seal.ErrWrongKey) {
		return fmt.Errorf("no --key opens the events of run %d; add the one whose public key is %s", b.Run().Number, b.Run().Manifest.Holder)
	}
	return b.Run().Damaged(err)
}

func (c *chooser) has(at place) bool { return c.blocks[at.block].bits.Bit(at.row) == 1 }

func (c *chooser) tie(a, b place) {
	c.takes[a], c.takes[b] = append(c.takes[a], b), append(c.takes[b], a)
}

// link lets a call take what may be its response too, but such a response takes no call.
func (c *chooser) link(l join.Link, _ event.Outcome) {
	var part, owner place
	part.block, part.row = l.Part.Locate()
	if owner.block, owner.row = l.Owner.Locate(); l.Tie == join.MayFollow {
		c.takes[owner] = append(c.takes[owner], part)
	} else {
		c.tie(part, owner)
	}
}

// spread chooses all that goes with a chosen entry.
func (c *chooser) spread(from place) {
	for _, at := range c.takes[from] {
		if bits := &c.blocks[at.block].bits; !c.has(at) {
			bits.SetBit(bits, at.row, 1)
			c.spread(at)
		}
	}
}
