package reconcile

import (
	"encoding/binary"
	"hash/fnv"

	"trailctl/internal/event"
	"trailctl/internal/spool"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
)

// entryCounts counts the entries that Search or Recover selected.
type entryCounts struct {
	calls, others int64
	verdicts      Totals
	erased        int64 // those in the scope's time, which might have been selected
}

func (c *entryCounts) countErased(e *trail.Entry, scope Scope) {
	if e != nil && e.Erased && scope.hasTime(e.First().Time) {
		c.erased++
	}
}

// A packResult is what Search or Recover selected from one pack of a block.
type packResult struct {
	entryCounts
	records [][]byte      // each starts with its sort key
	shared  []sharedEvent // for Recover: the events that have several calls
}

// A collection sorts the records of many packs by time, and sums up their counts. The caller closes it.
type collection struct {
	spool.Sorter
	entryCounts
}

func (c *collection) add(pack *packResult) error {
	c.calls += pack.calls
	c.others += pack.others
	c.erased += pack.erased
	c.verdicts.add(&pack.verdicts)
	for _, record := range pack.records {
		if err := c.Add(record); err != nil {
			return err
		}
	}
	return nil
}

// A sort key has a time, a run, a file and a line, and then a kind, a sequence
// number and a half, which tell the events of one line apart.
const (
	lineKeyBytes = 8 + 4 + 4 + 8
	sortKeyBytes = lineKeyBytes + 1 + 8 + 1
)

// appendSortKey appends bytes that sort an event by its time, and then as it was logged. One with no time comes first.
func appendSortKey(dst []byte, b *vault.Block, e *trail.Entry, half int) []byte {
	ev := e.Events()[half]
	var at uint64
	if ev.Time.Valid {
		at = uint64(ev.Time.Millis) ^ 1<<63 // so that times before 1970 sort first
	}
	line := ev.Line
	if half == event.Response && e.Request.Time == ev.Time { // the rows may have come newest first
		line = max(line, e.Request.Line)
	}
	file := fnv.New32a()
	_, _ = file.Write([]byte(e.File)) // a hash does not fail
	dst = binary.BigEndian.AppendUint64(dst, at)
	dst = binary.BigEndian.AppendUint32(dst, uint32(b.Run().Number))
	dst = binary.BigEndian.AppendUint32(dst, file.Sum32())
	dst = binary.BigEndian.AppendUint64(dst, uint64(line))
	dst = append(dst, byte(e.Kind))
	dst = binary.BigEndian.AppendUint64(dst, uint64(e.Seq))
	return append(dst, byte(half))
}

// stateCounts adds to the account which of the selected entries are not vouched for, and what was left out.
func (q *query) stateCounts(c *entryCounts) {
	doubt := func(n int64, what string) {
		if n > 0 {
			q.doubtf("%s: %d of these.", what, n)
		}
	}
	doubt(c.verdicts.Modified, "Second versions of registered calls, which reconcile judges")
	doubt(c.verdicts.Uncovered+c.verdicts.Inserted, "Registered after --trust-before, so that nothing vouches for them")
	doubt(c.verdicts.Late, "Registered long after their time, so that only --trust-before can decide")
	doubt(c.verdicts.Unverified, "Not confirmed by the registry")

	scope, covered := q.Scope, spanOf(q.covered)
	startsEarlier := !scope.Since.IsZero() && scope.Since.Before(covered.From)
	endsLater := scope.Since.After(covered.To) || scope.Until.After(covered.To)
	if !q.covered.IsZero() && (startsEarlier || endsLater) {
		q.notef("The trusted checkpoints cover only %s to %s.", q.covered.From, q.covered.To)
	}
	if c.erased > 0 {
		q.notef("Erased by an order, and so left out: %d of this time's entries.", c.erased)
	}
}
