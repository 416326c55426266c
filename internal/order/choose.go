package order

import (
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
	keys       *vault.Keyring
	blocks     []chosenBlock
	alsoErased map[place][]place // the entries that must go if one is chosen
}

func choose(ctx context.Context, v *vault.Vault, keys *vault.Keyring, choice Choice) ([]chosenBlock, error) {
	// An extent is needed if it can hold a chosen entry, or one that is joined to it.
	needs := func(x *trail.Extent) bool {
		return x.Untimed || !x.Span.To.UTC().Before(choice.Since.Add(-joinedWithin)) &&
			(choice.Until.IsZero() || x.Span.From.UTC().Before(choice.Until.Add(joinedWithin)))
	}
	if err := v.Load(func(t *trail.Totals) bool { return t.Last > v.Pruned && needs(t.Extent()) }); err != nil {
		return nil, err
	}
	c := &chooser{Choice: choice, keys: keys, alsoErased: map[place][]place{}}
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
	if err := v.CheckChain(); err != nil {
		return nil, err
	}
	if err := c.scan(ctx); err != nil {
		return nil, err
	}
	if err := join.Find(ctx, all, (*vault.Block).Read, c.link); err != nil {
		return nil, err
	}
	for at := range c.alsoErased {
		if c.has(at) {
			c.chooseJoined(at)
		}
	}
	return slices.DeleteFunc(c.blocks, func(b chosenBlock) bool { return b.bits.Sign() == 0 }), nil
}

// scan chooses the entries that meet the conditions themselves. It ties each second version,
// and each truncated copy of an event, to its original.
func (c *chooser) scan(ctx context.Context) error {
	numbers := make([]int, len(c.blocks))
	firsts := map[trail.Ref]int{} // the blocks, by their first entries
	for i, b := range c.blocks {
		numbers[i] = i
		firsts[trail.Ref{Run: b.Run().Number, Kind: b.Segment.Kind, Seq: b.First()}] = i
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

// Entries of one block are erased together if they have the same groupKey: the calls
// of an event that holds several, or a request that is no call and its response.
type groupKey struct {
	hash event.Hash
	line int64

	session    uint64
	id, method string
	stream     event.Stream
}

func groupOf(e *trail.Entry) groupKey {
	if e.Kind == event.Other && e.ID != "" && e.Role != event.LoneResponse {
		return groupKey{session: e.Session, id: e.ID, method: e.Method, stream: e.Stream}
	}
	return groupKey{hash: e.First().Hash, line: e.Columns.Line}
}

// scanBlock chooses among one block's entries. It returns, by row, the original of each that has one.
func (c *chooser) scanBlock(b *chosenBlock) (map[int]trail.Ref, error) {
	entries, err := b.Read()
	if err != nil {
		return nil, err
	}
	originals, chosen, events := map[int]trail.Ref{}, map[groupKey]bool{}, b.Events(c.keys)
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
			chosen[groupOf(e)] = true
		}
		if e.Of != (trail.Ref{}) {
			originals[i] = e.Of
		}
	}
	for i := 0; len(chosen) > 0 && i < len(entries); i++ {
		if !entries[i].Erased && chosen[groupOf(&entries[i])] {
			b.bits.SetBit(&b.bits, i, 1)
		}
	}
	return originals, nil
}

// unopened explains why a block's events could not be opened.
func unopened(b *vault.Block, err error) error {
	if errors.Is(err, seal.ErrWrongKey) {
		return fmt.Errorf("no --key opens the events of run %d; add the one whose public key is %s", b.Run().Number, b.Run().Manifest.Holder)
	}
	return b.Run().Damaged(err)
}

func (c *chooser) has(at place) bool { return c.blocks[at.block].bits.Bit(at.row) == 1 }

func (c *chooser) tie(a, b place) {
	c.alsoErased[a], c.alsoErased[b] = append(c.alsoErased[a], b), append(c.alsoErased[b], a)
}

// link makes joined entries go together. One that only may be a call's response goes with the call, but not the call with it.
func (c *chooser) link(l join.Link, _ event.Outcome) {
	var part, owner place
	part.block, part.row = l.Part.Locate()
	owner.block, owner.row = l.Owner.Locate()
	if l.Tie == join.MayFollow {
		c.alsoErased[owner] = append(c.alsoErased[owner], part)
	} else {
		c.tie(part, owner)
	}
}

// chooseJoined chooses all that goes with a chosen entry.
func (c *chooser) chooseJoined(from place) {
	for _, at := range c.alsoErased[from] {
		if !c.has(at) {
			bits := &c.blocks[at.block].bits
			bits.SetBit(bits, at.row, 1)
			c.chooseJoined(at)
		}
	}
}
