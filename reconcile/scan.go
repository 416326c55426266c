package reconcile

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"sync"

	"trailctl/internal/parallel"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/reconcile/internal/audit"
	"trailctl/seal"
)

// A position names an entry by its block and row.
type position struct {
	block *vault.Block
	row   int
}

// checkedRows are a block's entries, as its checkpoint vouches for them. There are none if it is lost.
type checkedRows struct {
	entries []trail.Entry
	faults  []string // for each, if the block is damaged
}

// readRows reads a block, and marks its damaged rows. For receipts it returns a sound
// block or none, because a proof needs every leaf.
func (q *query) readRows(b *vault.Block) (checkedRows, error) {
	if q.sealed {
		entries, err := b.ReadSealed()
		return checkedRows{entries: entries}, q.reportIfDamage(err)
	}
	entries, err := b.Read()
	if failure := q.reportIfDamage(err); err == nil || failure != nil {
		return checkedRows{entries: entries}, failure
	}
	in, err := audit.Inspect(b)
	if err != nil || in.Lost || len(in.Damage) > 0 {
		return checkedRows{}, err
	}
	return checkedRows{in.Entries, in.Faults}, nil
}

// A blockReader works on the rows of one pack, and reads any others that they lead to. It serves one goroutine.
type blockReader struct {
	*query
	block      *vault.Block
	first, end int

	own    func() (checkedRows, error) // shared with the readers of the block's other packs
	opened map[*vault.Block]*openBlock
	err    error // the first failure that is not damage to the vault
}

type openBlock struct {
	checkedRows
	events *vault.EventReader
}

func (r *blockReader) open(b *vault.Block) *openBlock {
	const mostOpen = 8
	if open := r.opened[b]; open != nil {
		return open
	}
	if len(r.opened) == mostOpen {
		clear(r.opened)
	}
	read := r.own
	if b != r.block {
		read = func() (checkedRows, error) { return r.readRows(b) }
	}
	rows, err := read()
	r.opened[b] = &openBlock{rows, b.Events(r.keys)}
	r.err = cmp.Or(r.err, err)
	return r.opened[b]
}

// entry returns nil for an entry that is damaged.
func (r *blockReader) entry(at position) *trail.Entry {
	open := r.open(at.block)
	if at.row >= len(open.entries) || open.faults != nil && open.faults[at.row] != "" {
		return nil
	}
	return &open.entries[at.row]
}

// events returns none if they are damaged, or if no key opens them.
func (r *blockReader) events(at position) trail.Events {
	e := r.entry(at)
	if e == nil {
		return trail.Events{}
	}
	events, err := r.open(at.block).events.Of(e)
	if errors.Is(err, seal.ErrWrongKey) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.unopened[at.block.Run().Number] = true
	} else if err != nil {
		r.err = cmp.Or(r.err, r.reportIfDamage(err))
	}
	return events
}

// rows yields the reader's own rows. The entry is nil if it is damaged.
func (r *blockReader) rows() iter.Seq2[position, *trail.Entry] {
	return func(yield func(position, *trail.Entry) bool) {
		for row := r.first; row < r.end; row++ {
			if at := (position{r.block, row}); !yield(at, r.entry(at)) {
				return
			}
		}
	}
}

// scanBlocks works through blocks on every core, and hands on the results in order. Damage to one does not stop the others.
func scanBlocks[Done any](ctx context.Context, q *query, blocks []*vault.Block, work func(*blockReader) (Done, error), use func(*blockReader, Done) error) error {
	var done, total int64
	for _, b := range blocks {
		total += b.Entries
	}
	produce := func(_ context.Context, submit func(*blockReader, int64) error) error {
		for _, b := range blocks {
			own, end := sync.OnceValues(func() (checkedRows, error) { return q.readRows(b) }), 0
			packs := b.Packs
			if q.keys.IsEmpty() { // no pack will be opened, so one reader takes the whole block
				packs = []trail.Pack{{Entries: int(b.Entries)}}
			}
			for _, pack := range packs {
				r := &blockReader{query: q, block: b, first: end, end: end + pack.Entries, own: own, opened: map[*vault.Block]*openBlock{}}
				if err := submit(r, pack.Size); err != nil {
					return err
				}
				end += pack.Entries
			}
		}
		return nil
	}
	return parallel.Map(ctx, produce, func(_ context.Context, r *blockReader) (Done, error) {
		result, err := work(r)
		r.own, r.opened = nil, nil
		return result, cmp.Or(r.err, err)
	}, func(r *blockReader, result Done) error {
		done += int64(r.end - r.first)
		if q.Progress != nil {
			q.Progress(done, total)
		}
		return use(r, result)
	})
}
