package order

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"math/big"
	"slices"
	"time"

	"trailctl/ingest"
	"trailctl/internal/event"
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

// A member is an entry that may be joined to one in another block.
type member struct {
	exchange uint64
	time     int64
	block    int32
	row      int16
	role     event.Role
	follows  bool // it belongs to the latest request before it
	isTask   bool
}

// A chooser finds the entries to erase. It remembers only those that stand apart from their call.
type chooser struct {
	Choice
	keys    *vault.Keyring
	blocks  []chosenBlock
	awaited map[uint64]bool // the exchanges of the members that follow
	members []member
	forms   [][2]trail.Ref // a second version or a cut, and its original
}

var seed = maphash.MakeSeed()

func exchangeOf(e *event.Entry) uint64 {
	type exchange struct {
		id      string
		session uint64
		stream  event.Stream
	}
	return maphash.Comparable(seed, exchange{e.ID, e.Session, e.Stream})
}

func choose(ctx context.Context, v *vault.Vault, keys *vault.Keyring, choice Choice) ([]chosenBlock, error) {
	needs := func(x *trail.Extent) bool {
		return x.Untimed || !x.Span.To.UTC().Before(choice.Since.Add(-joinedWithin)) &&
			(choice.Until.IsZero() || x.Span.From.UTC().Before(choice.Until.Add(joinedWithin)))
	}
	if err := v.Load(func(t *trail.Totals) bool { return t.Last > v.Pruned && needs(t.Extent()) }); err != nil {
		return nil, err
	}
	c := &chooser{Choice: choice, keys: keys, awaited: map[uint64]bool{}}
	for _, run := range v.Runs() {
		for _, segment := range run.Segments() {
			if segment.Kind != event.SecondVersion && !needs(&segment.Extent) {
				continue
			}
			blocks, err := segment.Blocks()
			if err != nil {
				return nil, run.Damaged(err)
			}
			for _, b := range blocks {
				c.blocks = append(c.blocks, chosenBlock{Block: b})
			}
		}
	}
	// The other events come first, since they say which calls to remember.
	if err := cmp.Or(v.CheckChain(), c.scan(ctx, true)); err != nil {
		return nil, err
	}
	for _, m := range c.members {
		c.awaited[m.exchange] = true
	}
	if err := c.scan(ctx, false); err != nil {
		return nil, err
	}
	c.joinExchanges()
	c.joinForms()
	c.joinExchanges()
	return slices.DeleteFunc(c.blocks, func(b chosenBlock) bool { return b.bits.Sign() == 0 }), nil
}

// found is what one block adds to a chooser.
type found struct {
	members []member
	forms   [][2]trail.Ref
}

func (c *chooser) scan(ctx context.Context, others bool) error {
	var numbers []int
	for i := range c.blocks {
		if (c.blocks[i].Segment.Kind == event.Other) == others {
			numbers = append(numbers, i)
		}
	}
	return parallel.Map(ctx, parallel.Each(numbers, func(i int) int64 { return c.blocks[i].LargestPack() }),
		func(_ context.Context, i int) (found, error) { return c.scanBlock(i) },
		func(_ int, f found) error {
			c.members, c.forms = append(c.members, f.members...), append(c.forms, f.forms...)
			return nil
		})
}

func (c *chooser) scanBlock(number int) (f found, err error) {
	b := &c.blocks[number]
	entries, err := b.Read()
	if err != nil {
		return f, err
	}
	// Neighbours go together if they are of one event with several calls, or are a request and its answer.
	type kin struct {
		hash     event.Hash
		exchange uint64
		method   string
	}
	kinOf := func(e *trail.Entry) kin {
		if e.Kind == event.Other && e.ID != "" {
			return kin{exchange: exchangeOf(&e.Entry), method: e.Method}
		}
		return kin{hash: e.First().Hash, exchange: uint64(e.Columns.Line)}
	}
	chosen, events := map[kin]bool{}, b.Events(c.keys)
	for i := range entries {
		e := &entries[i]
		if e.Erased {
			continue
		}
		has := c.Has(&e.Entry)
		if has && c.Matches != nil {
			texts, err := events.Of(e)
			if err != nil {
				return f, unopened(b.Block, err)
			}
			has = slices.ContainsFunc(texts[:], func(text []byte) bool { return len(text) > 0 && c.Matches(text) })
		}
		if has {
			chosen[kinOf(e)] = true
		}
		if e.Of != (trail.Ref{}) {
			f.forms = append(f.forms, [2]trail.Ref{{Run: b.Run().Number, Kind: e.Kind, Seq: e.Seq}, e.Of})
		}
		follows := e.Kind == event.Other && (e.Role == event.LoneResponse || e.Method == ingest.Repeat)
		if e.ID == "" || e.Kind == event.SecondVersion || e.Kind == event.Other && !follows && e.Role != event.Unanswered {
			continue
		}
		if exchange := exchangeOf(&e.Entry); e.Kind == event.Other || c.awaited[exchange] {
			f.members = append(f.members, member{exchange, e.First().StatedTime().Millis, int32(number), int16(i), e.Role, follows, e.Method == ingest.TaskResult})
		}
	}
	for i := 0; len(chosen) > 0 && i < len(entries); i++ {
		if !entries[i].Erased && chosen[kinOf(&entries[i])] {
			b.bits.SetBit(&b.bits, i, 1)
		}
	}
	return f, nil
}

func unopened(b *vault.Block, err error) error {
	if errors.Is(err, seal.ErrWrongKey) {
		return fmt.Errorf("no --key opens the events of run %d; add the one whose public key is %s", b.Run().Number, b.Run().Manifest.Holder)
	}
	return b.Run().Damaged(err)
}

func (c *chooser) has(block int32, row int16) bool { return c.blocks[block].bits.Bit(int(row)) == 1 }

func (c *chooser) add(block int32, row int16) {
	bits := &c.blocks[block].bits
	bits.SetBit(bits, int(row), 1)
}

// joinExchanges chooses what follows a chosen request, and the request that a chosen response answers.
func (c *chooser) joinExchanges() {
	slices.SortFunc(c.members, func(a, b member) int {
		return cmp.Or(cmp.Compare(a.exchange, b.exchange), cmp.Compare(a.time, b.time),
			cmp.Compare(c.blocks[a.block].Run().Number, c.blocks[b.block].Run().Number), cmp.Compare(a.block, b.block), cmp.Compare(a.row, b.row))
	})
	for rest := c.members; len(rest) > 0; {
		first, n := rest[0], 1
		for !first.follows && n < len(rest) && rest[n].follows && rest[n].exchange == first.exchange {
			n++
		}
		// Ids repeat, so a stray response says nothing of a call that has its own.
		if slices.ContainsFunc(rest[:n], func(m member) bool {
			return c.has(m.block, m.row) && (m == first || m.isTask || m.role != event.LoneResponse || first.role == event.Unanswered)
		}) {
			for _, m := range rest[:n] {
				c.add(m.block, m.row)
			}
		}
		rest = rest[n:]
	}
}

// joinForms chooses every form of an event of which one is chosen.
func (c *chooser) joinForms() {
	places := map[trail.Ref]int32{}
	for i, b := range c.blocks {
		places[trail.Ref{Run: b.Run().Number, Kind: b.Segment.Kind, Seq: b.First()}] = int32(i)
	}
	locate := func(r trail.Ref) (block int32, row int16, found bool) {
		block, found = places[trail.Ref{Run: r.Run, Kind: r.Kind, Seq: r.Seq - r.Seq%trail.BlockEntries}]
		return block, int16(r.Seq % trail.BlockEntries), found
	}
	for from := range 2 { // to the originals, and then back to all their forms
		for _, pair := range c.forms {
			block, row, found := locate(pair[from])
			if to, toRow, toFound := locate(pair[1-from]); found && toFound && c.has(block, row) {
				c.add(to, toRow)
			}
		}
	}
}
