package reconcile

import (
	"context"

	"trailctl/internal/event"
	"trailctl/internal/join"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
)

// callParts ties each call to its parts that were stored as entries of their own, such as a late response.
type callParts struct {
	partsOf map[position][]callPart
	callOf  map[position]position
}

type callPart struct {
	position
	outcome event.Outcome
}

// findParts finds the parts of the calls within reach.
func (q *query) findParts(ctx context.Context) error {
	read := func(b *vault.Block) ([]trail.Entry, error) {
		rows, err := q.readRows(b)
		for row, fault := range rows.faults {
			if fault != "" {
				rows.entries[row] = trail.Entry{}
			}
		}
		return rows.entries, err
	}
	positionOf := func(m join.Member) position {
		block, row := m.Locate()
		return position{q.blocks[block], row}
	}
	q.callParts = callParts{map[position][]callPart{}, map[position]position{}}
	return join.Find(ctx, q.blocks, read, func(l join.Link, outcome event.Outcome) {
		if part, call := positionOf(l.Part), positionOf(l.Owner); l.Owner.IsCall && l.Tie != join.MayFollow {
			q.partsOf[call] = append(q.partsOf[call], callPart{part, outcome})
			q.callOf[part] = call
		}
	})
}
