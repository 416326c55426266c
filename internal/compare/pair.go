package compare

import (
	"context"
	"fmt"
	"slices"

	"trailctl/internal/event"
	"trailctl/internal/match"
	"trailctl/internal/narrow"
	"trailctl/internal/parallel"
	"trailctl/internal/spool"
	"trailctl/internal/trail"
)

// Unpaired is the entries of a log that have an event which the trail lacks. The zero Unpaired is empty.
type Unpaired struct {
	Folder string // for temporary files

	found   candidates
	anchors narrow.List // the registered event that each one's other event is, plus one
}

// Add adds an entry. Covered is the span that the trail vouches for.
func (u *Unpaired) Add(x *Index, left Leftover, covered event.Span) error {
	c, ev := match.CandidateOf(left.Entry, left.Half), left.Event()
	c.Outside, c.Repeats = ev.Time.Valid && !covered.IsZero() && !covered.Holds(ev.Time), x.Has(ev.Hash)
	u.anchors.Add(int64(left.Anchor) + 1)
	u.found.records.Folder = u.Folder
	return u.found.add(&c)
}

// Close discards the entries.
func (u *Unpaired) Close() { u.found.records.Close() }

// candidates is a match.Candidates on disk.
type candidates struct {
	records spool.Spool
	count   int
	paired  narrow.List // 1 for one that needs no rule
	buffer  []byte
}

func (l *candidates) add(c *match.Candidate) error {
	l.buffer = c.Append(l.buffer[:0])
	l.count++
	return l.records.Add(l.buffer)
}

func (l *candidates) Len() int { return l.count }

func (l *candidates) Each(use func(int, *match.Candidate)) error {
	var c match.Candidate
	number := 0
	return l.records.Scan(func(record []byte) error {
		if err := c.Parse(record); err != nil {
			return fmt.Errorf("cannot read a temporary file: %w", err)
		}
		if l.paired.At(number) == 0 {
			use(number, &c)
		}
		number++
		return nil
	})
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
	pairs := slices.Repeat([]match.ID{match.None}, u.found.Len())
	if len(pairs) == 0 {
		return nil, nil
	}
	// An entry whose other event is unchanged needs no rule.
	var anchored narrow.List // by the lacked event, the first such entry's number plus one
	for i := range slices.Backward(pairs) {
		if anchor := match.ID(u.anchors.At(i) - 1); anchor != match.None && p.Partner(anchor) != match.None {
			anchored.Set(int(p.Partner(anchor)), int64(i)+1)
		}
	}
	var ids narrow.List
	registered := candidates{records: spool.Spool{Folder: u.Folder}}
	defer registered.records.Close()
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
				if i := int(anchored.At(int(l.id))) - 1; i >= 0 {
					pairs[i] = l.id
					u.found.paired.Set(i, 1)
					continue
				}
				ids.Add(int64(l.id))
				if err := registered.add(&l.Candidate); err != nil {
					return err
				}
			}
			return nil
		})
	if err != nil {
		return nil, err
	}
	partners, err := match.Pair(&registered, &u.found)
	if err != nil {
		return nil, err
	}
	for i, partner := range partners {
		if partner >= 0 {
			pairs[i] = match.ID(ids.At(int(partner)))
		}
	}
	return pairs, ctx.Err()
}
