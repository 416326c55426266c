package join

import (
	"context"
	"slices"

	"trailctl/internal/event"
	"trailctl/internal/parallel"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
)

// Locate returns the number of the block, and the row, of a member that Find made.
func (m Member) Locate() (block, row int) {
	return int(m.Place / trail.BlockEntries), int(m.Place % trail.BlockEntries)
}

// Find calls use with each link among blocks, which are in the trail's order, and with its part's outcome.
// It reads the other events first, and the calls only if some of those can be parts. Read runs on every core.
func Find(ctx context.Context, blocks []*vault.Block, read func(*vault.Block) ([]trail.Entry, error), use func(Link, event.Outcome)) error {
	var members []Member
	outcomes := map[uint32]event.Outcome{}
	type found struct {
		Member
		outcome event.Outcome
	}
	gather := func(in func(*vault.Block) bool, wanted func(Member) bool) error {
		var numbers []int
		for i, b := range blocks {
			if in(b) {
				numbers = append(numbers, i)
			}
		}
		return parallel.Map(ctx, parallel.Each(numbers, func(int) int64 { return 0 }),
			func(_ context.Context, number int) (all []found, err error) {
				entries, err := read(blocks[number])
				for row := range entries {
					e, place := &entries[row].Entry, uint32(number*trail.BlockEntries+row)
					if m, ok := MemberOf(e, place); ok && wanted(m) {
						all = append(all, found{m, e.Record.Outcome})
					}
					if m, ok := taskMemberOf(e, place); ok && wanted(m) {
						all = append(all, found{Member: m})
					}
				}
				return all, err
			},
			func(_ int, all []found) error {
				for _, f := range all {
					members = append(members, f.Member)
					if !f.IsCall && f.outcome != "" {
						outcomes[f.Place] = f.outcome
					}
				}
				return nil
			})
	}
	err := gather(
		func(b *vault.Block) bool {
			return b.Segment.Kind == event.Other || b.Run().Checkpoint.Statement.IsFormat1()
		},
		func(m Member) bool { return !m.IsCall })
	hasParts := map[uint64]bool{}
	for _, m := range members {
		if m.role != event.Unanswered {
			hasParts[m.id] = true
		}
	}
	if err != nil || len(hasParts) == 0 {
		return err
	}
	err = gather(func(b *vault.Block) bool { return b.Segment.Kind == event.Call }, func(m Member) bool { return m.IsCall && hasParts[m.id] })
	if err != nil {
		return err
	}
	for _, link := range throughToCalls(slices.Collect(Links(members))) {
		use(link, outcomes[link.Part.Place])
	}
	return nil
}

// throughToCalls gives each part one link, which leads to the call if its owner is a part itself.
// The longest way is from a task's result to the request for it, the response that handed out the task, and the call.
func throughToCalls(links []Link) []Link {
	const mostSteps = 2
	surest := map[uint32]Link{}
	links = slices.DeleteFunc(links, func(l Link) bool {
		known, repeated := surest[l.Part.Place]
		if !repeated || l.Tie < known.Tie {
			surest[l.Part.Place] = l
		}
		return repeated
	})
	for i := range links {
		l := surest[links[i].Part.Place]
		for range mostSteps {
			if next, isPart := surest[l.Owner.Place]; isPart {
				l.Owner, l.Tie = next.Owner, max(l.Tie, next.Tie, Follows)
			}
		}
		links[i] = l
	}
	return links
}
