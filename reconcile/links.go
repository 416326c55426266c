package reconcile

import (
	"context"

	"trailctl/internal/event"
	"trailctl/internal/join"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
)

// links ties calls to their parts that are entries of their own.
type links struct {
	partsOf map[spot][]callPart
	callOf  map[spot]spot
}

type callPart struct {
	spot
	outcome event.Outcome
}

// link finds the parts of the calls within reach.
func (q *inquiry) link(ctx context.Context) error {
	read := func(b *vault.Block) ([]trail.Entry, error) {
		rows, err := q.readRows(b)
		for row, fault := range rows.faults {
			if fault != "" {
				rows.entries[row] = trail.Entry{}
			}
		}
		return rows.entries, err
	}
	spotOf := func(m join.Member) spot {
		block, row := m.Locate()
		return spot{q.blocks[block], row}
	}
	q.links = links{map[spot][]callPart{}, map[spot]spot{}}
	return join.Find(ctx, q.blocks, read, func(l join.Link, outcome event.Outcome) {
		if part, call := spotOf(l.Part), spotOf(l.Owner); l.Owner.IsCall && l.Tie != join.MayFollow {
			q.partsOf[call], q.callOf[part] = append(q.partsOf[call], callPart{part, outcome}), call
		}
	})
}
