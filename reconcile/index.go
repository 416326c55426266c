package reconcile

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"trailctl/ingest"
	"trailctl/internal/repeats"
	"trailctl/internal/trail"
)

// A callRef names a registered call: its place in check.blocks, then its row.
type callRef uint32

// A halfRef names a call's request or response.
type halfRef uint32

const maxBlocks = 1 << 31 / trail.BlockCalls

func refOf(block, row int) callRef { return callRef(block*trail.BlockCalls + row) }

func (r callRef) block() int            { return int(r / trail.BlockCalls) }
func (r callRef) row() int              { return int(r % trail.BlockCalls) }
func (r callRef) half(half int) halfRef { return halfRef(r)<<1 | halfRef(half) }
func (r halfRef) call() callRef         { return callRef(r >> 1) }
func (r halfRef) half() int             { return int(r & 1) }

// A slot is the little that stays in memory of each registered call.
type slot struct {
	time  instant
	facts factsID
	input uint32 // which input has the call or, if lackedByCopy, lacks it
	line  uint32
	marks marks
}

type marks uint16

const (
	wantsRequest marks = 1 << iota // the half exists, and is in the scope
	wantsResponse
	metRequest // the log has the half
	metResponse
	placedRequest // and its time says that it is this one, of any that are identical
	placedResponse
	guessed       // a half may be met only by a copy of its twin
	faulty        // the vault's row is damaged
	lackedByCopy  // one input lacks a half that another has
	extended      // the call was cut short, and the log has an event that begins with it
	answeredLater // the response lies outside the scope, so the log may lack it
	metAsSkipped  // by an event that is no call in the log, and may only look the same
)

func wants(half int) marks  { return wantsRequest << half }
func placed(half int) marks { return placedRequest << half }
func met(half int) marks    { return metRequest << half }

func (s *slot) has(m marks) bool    { return s.marks&m != 0 }
func (s *slot) lacks(half int) bool { return s.has(wants(half)) && !s.has(met(half)) }
func (s *slot) open() bool          { return s.lacks(trail.Request) || s.lacks(trail.Response) }
func (s *slot) judged() bool        { return s.has(wantsRequest | wantsResponse | faulty) }

// An instant is an ingest.Time in half the space. Null sorts first.
type instant int64

const never instant = math.MinInt64

func instantOf(t ingest.Time) instant {
	if !t.Valid {
		return never
	}
	return instant(t.Millis)
}

func (i instant) time() ingest.Time {
	if i == never {
		return ingest.Time{}
	}
	return ingest.Time{Millis: int64(i), Valid: true}
}

// An entry is one registered event.
type entry struct {
	event repeats.Fingerprint
	ref   halfRef
	time  instant
}

// An index finds registered events by their hash. It is sorted, not hashed,
// which takes half the memory and keeps identical events side by side.
type index struct {
	shards [][]entry
	slots  [][]slot
	facts  factsTable
	cuts   []int64 // the lengths at which events were cut short, in order
}

const shardCount = 4096

func newIndex() index { return index{shards: make([][]entry, shardCount), facts: newFactsTable()} }

func (x *index) slot(r callRef) *slot { return &x.slots[r.block()][r.row()] }

// add takes in block number n. Calls outside the scope are indexed too, so that
// their events in the log are not taken for strangers.
func (x *index) add(n int, b *block, in *inspection, scope Scope, withEvents bool) {
	b.slots = make([]slot, len(in.calls))
	x.slots = append(x.slots, b.slots)
	for row := range in.calls {
		call, s := &in.calls[row], &b.slots[row]
		s.time, s.facts = instantOf(call.Record.Time), x.facts.register(factsOf(&call.Record, &call.Hints))
		if in.faults[row] != "" {
			s.marks |= faulty
		}
		judged := s.has(faulty) || scope.has(call.Record.Time, call.Record.Server)
		for i, half := range trail.Halves(&call.Record, &call.Hints) {
			if half.Hash.IsZero() {
				continue
			}
			if judged && (s.has(faulty) || !scope.excludes(half.Time, "")) {
				s.marks |= wants(i)
			} else if judged {
				s.marks |= answeredLater
			}
			if withEvents {
				event := repeats.FingerprintOf(half.Hash)
				shard := &x.shards[event[0]%shardCount]
				*shard = append(*shard, entry{event, refOf(n, row).half(i), instantOf(half.Time)})
			}
		}
		if call.Hints.CutAt > 0 {
			x.cuts = append(x.cuts, call.Hints.CutAt)
		}
	}
}

func compareEvents(a, b repeats.Fingerprint) int {
	if a[1] != b[1] {
		return cmp.Compare(a[1], b[1])
	}
	return cmp.Or(cmp.Compare(a[2], b[2]), cmp.Compare(a[0], b[0]))
}

// sort orders identical events by time, then facts, then their place in the trail.
func (x *index) sort() {
	for _, shard := range x.shards {
		slices.SortFunc(shard, func(a, b entry) int {
			if order := compareEvents(a.event, b.event); order != 0 {
				return order
			}
			return cmp.Or(cmp.Compare(a.time, b.time), cmp.Compare(x.factsOf(&a), x.factsOf(&b)), cmp.Compare(a.ref, b.ref))
		})
	}
	slices.Sort(x.cuts)
	x.cuts = slices.Compact(x.cuts)
}

func (x *index) factsOf(e *entry) factsID { return x.slot(e.ref.call()).facts }

// find returns the registered events that have a hash.
func (x *index) find(hash ingest.Hash) []entry {
	return x.twins(repeats.FingerprintOf(hash))
}

func (x *index) twins(event repeats.Fingerprint) []entry {
	return narrow(x.shards[event[0]%shardCount], func(e *entry) int { return compareEvents(e.event, event) })
}

// narrow returns the entries for which order, which rises through them, is zero.
func narrow(entries []entry, order func(*entry) int) []entry {
	entries = entries[sort.Search(len(entries), func(i int) bool { return order(&entries[i]) >= 0 }):]
	if len(entries) > 1 && order(&entries[1]) > 0 { // nearly every event is the only one of its kind
		entries = entries[:1]
	}
	return entries[:sort.Search(len(entries), func(i int) bool { return order(&entries[i]) > 0 })]
}
