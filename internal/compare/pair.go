package compare

import (
	"context"
	"slices"

	"trailctl/internal/event"
	"trailctl/internal/match"
	"trailctl/internal/parallel"
	"trailctl/internal/trail"
)

// Unpaired is the entries of a log that have an event which the trail lacks.
type Unpaired struct {
	candidates []match.Candidate
	anchors    []match.ID // the registered event that each one's other event is, or None
}

// Add adds an entry whose first event that is left over is half. Covered is the span that the trail vouches for.
func (u *Unpaired) Add(x *Index, e *event.Entry, half int, matches [2]Match, covered event.Span) {
	c, ev := match.CandidateOf(e, half), e.Events()[half]
	c.Outside, c.Repeats = ev.Time.Valid && !covered.IsZero() && !covered.Holds(ev.Time), x.Has(ev.Hash)
	u.candidates, u.anchors = append(u.candidates, c), append(u.anchors, matches[1-half].ID)
}

// A Pairing says which registered events a log lacks, and how to read their entries.
type Pairing struct {
	// Lacked returns the first of a row's events that the log should have and lacks, or None.
	Lacked func(*Block, Row) match.ID
	// Partner returns the other event of an event's call, or None.
	Partner func(match.ID) match.ID
	// Read returns a block's entries.
	Read func(*Block) ([]trail.Entry, error)
}

// Pair decides which of the unpaired entries are registered ones with other
// content. For each it returns the lacked event that it stands in for, or None.
func (x *Index) Pair(ctx context.Context, u *Unpaired, p Pairing) ([]match.ID, error) {
	pairs := slices.Repeat([]match.ID{match.None}, len(u.candidates))
	if len(pairs) == 0 {
		return nil, nil
	}
	// An entry whose other event is unchanged needs no rule.
	anchored := map[match.ID]int{}
	for i, anchor := range slices.Backward(u.anchors) {
		if anchor != match.None && p.Partner(anchor) != match.None {
			anchored[p.Partner(anchor)] = i
		}
	}
	var ids []match.ID
	var registered []match.Candidate
	type lacked struct {
		id match.ID
		match.Candidate
	}
	err := parallel.Map(ctx, parallel.Each(x.Blocks, func(*Block) int64 { return 0 }),
		func(_ context.Context, b *Block) (found []lacked, err error) {
			var entries []trail.Entry
			for row := range x.Rows(b) {
				id := p.Lacked(b, row)
				if id == match.None {
					continue
				}
				if entries == nil {
					if entries, err = p.Read(b); err != nil {
						return nil, err
					}
				}
				found = append(found, lacked{id, match.CandidateOf(&entries[row.Number].Entry, slices.Index(row.Events[:], id))})
			}
			return found, nil
		},
		func(_ *Block, found []lacked) error {
			for _, l := range found {
				if i, ok := anchored[l.id]; ok {
					pairs[i] = l.id
					u.candidates[i] = match.Candidate{} // which no rule applies to
				} else {
					ids, registered = append(ids, l.id), append(registered, l.Candidate)
				}
			}
			return nil
		})
	if err != nil {
		return nil, err
	}
	for i, partner := range match.Pair(registered, u.candidates) {
		if partner >= 0 {
			pairs[i] = ids[partner]
		}
	}
	return pairs, ctx.Err()
}
