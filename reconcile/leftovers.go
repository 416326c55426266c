package reconcile

import (
	"context"
	"slices"

	"trailctl/internal/compare"
	"trailctl/internal/event"
	"trailctl/internal/match"
	"trailctl/internal/narrow"
	"trailctl/internal/trail"
)

// leftovers are the entries of the logs that have an event which the trail lacks. They lie on disk.
type leftovers struct {
	compare.Leftovers
	logs         narrow.List // the log that has each
	claimed      narrow.List // 1 for one that is paired, or that an earlier log had too
	replacements narrow.List // by registered event: the number, plus one, of the leftover that is paired with it
}

// A replacement is the leftover that the log has in place of a registered event, if one is found.
type replacement struct {
	number int
	found  bool
}

func (l *leftovers) replacementOf(id match.ID) replacement {
	if n := l.replacements.At(int(id)); n != 0 {
		return replacement{int(n) - 1, true}
	}
	return replacement{}
}

func (l *leftovers) claim(number int) { l.claimed.Set(number, 1) }

func (l *leftovers) isClaimed(number int) bool { return l.claimed.At(number) != 0 }

// pair notes that a leftover is a registered entry with other content.
func (l *leftovers) pair(number int, lacked match.ID) {
	l.claim(number)
	l.replacements.Set(int(lacked), int64(number)+1)
}

// eachUnclaimed calls use with each leftover from a number on that is not claimed, as read gives it.
func (l *leftovers) eachUnclaimed(ctx context.Context, from int, read func(int) (compare.Leftover, error), use func(int, compare.Leftover) error) error {
	for number := from; number < l.Len() && ctx.Err() == nil; number++ {
		if l.isClaimed(number) {
			continue
		}
		left, err := read(number)
		if err != nil {
			return err
		}
		if err := use(number, left); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (c *comparedLog) logOf(leftover int) *inputLog { return c.logs[c.leftovers.logs.At(leftover)] }

// keepLeftovers keeps what is left over of a settled log, unless an earlier log had it too.
func (c *comparedLog) keepLeftovers(ctx context.Context, l *compare.Log) error {
	log := &inputLog{Log: l, source: len(c.sources), hasFormat1: c.hasFormat1(l)}
	c.logs = append(c.logs, log)
	first, repeats := c.leftovers.Len(), c.repeats.NewLog(match.Mode{Continues: true})
	var tickets []match.Ticket
	err := l.Waiting(func(e *event.Entry, matches [2]compare.Match) error {
		c.note(l, e, matches)
		half, left := compare.LeftOver(e, matches)
		if !left || e.Skipped || !c.isWanted(e, half, matches[1-half].ID) {
			return nil
		}
		log.leftOver = true
		if e.Kind == event.Other && e.Role != event.LoneResponse && c.leavesOut(e, log) {
			return nil
		}
		if c.hasCopies(l) {
			tickets = append(tickets, repeats.Offer(&event.Entry{Request: *e.Events()[half]})[event.Request])
		}
		c.leftovers.logs.Add(int64(len(c.logs) - 1))
		return c.leftovers.Add(compare.Leftover{Entry: e, Half: half, Anchor: matches[1-half].ID})
	})
	if err != nil || tickets == nil {
		return err
	}
	repeats.Settle()
	for i, ticket := range tickets {
		if repeats.Resolve(ticket) != match.None {
			c.leftovers.claim(first + i)
		}
	}
	return c.leftovers.eachUnclaimed(ctx, first, c.leftovers.At, func(_ int, left compare.Leftover) error {
		c.repeats.Add(left.Event(), match.Placing{})
		return nil
	})
}

// pair decides which leftovers are registered entries with other content.
func (c *comparedLog) pair(ctx context.Context) error {
	var unpaired compare.Unpaired
	defer unpaired.Close()
	var numbers narrow.List
	err := c.leftovers.eachUnclaimed(ctx, 0, c.leftovers.At, func(number int, left compare.Leftover) error {
		numbers.Add(int64(number))
		return unpaired.Add(c.index, left, c.covered)
	})
	if err != nil {
		return err
	}
	pairs, err := c.index.Pair(ctx, &unpaired, compare.Pairing{
		Lacked: func(b *compare.Block, row compare.Row) match.ID {
			if i := slices.IndexFunc(row.Events[:], c.lacks); i >= 0 && c.isJudged(b, row) {
				return row.Events[i]
			}
			return match.None
		},
		Partner: c.partner,
		Read: func(b *compare.Block) ([]trail.Entry, error) {
			in, err := c.reread(b)
			if err != nil {
				return nil, err
			}
			return in.Entries, nil
		},
	})
	for i, id := range pairs {
		if id != match.None {
			c.leftovers.pair(int(numbers.At(i)), id)
		}
	}
	return err
}
