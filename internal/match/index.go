package match

import (
	"hash/maphash"
	"iter"
	"math"

	"trailctl/internal/event"
	"trailctl/internal/narrow"
)

// An ID numbers an occurrence of an Index, from 0 in the order of Add.
type ID int32

// None is the ID of no occurrence.
const None ID = -1

// MaxOccurrences is the most that an Index holds.
const MaxOccurrences = math.MaxInt32

// An Index holds occurrences in about 22 bytes each, and 3 for each time of a context.
type Index struct {
	stored occurrences
	routes routes
	times  narrow.List

	// slots is a hash table of the latest occurrence of each hash, as its ID plus one.
	slots  []ID
	hashes int

	// byContext finds an occurrence among several with one hash. It has None where the contexts are equal too.
	byContext map[fingerprint]ID

	further []ID // those that are not their event's first part

	logs uint32 // how many were begun
}

// NewIndex returns an empty Index.
func NewIndex() *Index {
	return &Index{slots: make([]ID, 1<<10), byContext: map[fingerprint]ID{}, routes: newRoutes()}
}

// Len returns the number of occurrences.
func (x *Index) Len() ID { return ID(x.stored.hashes.length) }

// A Placing says how an occurrence stands in the trail.
type Placing struct {
	// Expected says that the log should have it. Among identical events, those are matched first.
	Expected bool
	// Answers says that it is the response to the occurrence that was added just before.
	Answers bool
}

// Add adds an event's occurrence.
func (x *Index) Add(e *event.Event, placing Placing) ID {
	id, p := x.Len(), x.pack(e, fingerprintOf(e.Hash), &x.times)
	var flags state
	if placing.Expected {
		flags |= expected
	}
	if placing.Answers {
		flags |= isResponse
	}
	if partOf(e) == furtherPart {
		x.further = append(x.further, id)
	}
	slot := x.slotOf(p.hash)
	earlier := *slot - 1
	*slot = id + 1
	x.stored.add(p, earlier, flags)
	if earlier == None {
		x.hashes++
		if x.hashes > len(x.slots)/4*3 {
			x.Reserve(len(x.slots) / 3 * 4)
		}
		return id
	}
	if x.stored.earlier(earlier) == None {
		x.addContext(earlier)
	}
	x.addContext(id)
	return id
}

func (x *Index) addContext(id ID) {
	key := x.contextKey(x.stored.packed(id), &x.times)
	if _, repeated := x.byContext[key]; repeated {
		id = None
	}
	x.byContext[key] = id
}

// slotOf returns the slot that has a hash, or the empty one that would take it.
func (x *Index) slotOf(hash fingerprint) *ID {
	for i := uint64(hash[0]) * uint64(len(x.slots)) >> 32; ; i++ {
		if i == uint64(len(x.slots)) {
			i = 0
		}
		if slot := &x.slots[i]; *slot == 0 || x.stored.hash(*slot-1) == hash {
			return slot
		}
	}
}

// latest returns the last occurrence that was added with a hash, or None.
func (x *Index) latest(hash fingerprint) ID { return *x.slotOf(hash) - 1 }

// Reserve makes room for so many hashes in all, which saves growing step by step.
func (x *Index) Reserve(hashes int) {
	if size := hashes / 2 * 3; size > len(x.slots) {
		x.slots = make([]ID, size)
		for id := range x.Len() {
			*x.slotOf(x.stored.hash(id)) = id + 1
		}
	}
}

// withHash yields the occurrences that have a hash, the latest first.
func (x *Index) withHash(hash fingerprint) iter.Seq[ID] {
	return func(yield func(ID) bool) {
		for id := x.latest(hash); id != None; id = x.stored.earlier(id) {
			if !yield(id) {
				return
			}
		}
	}
}

// WithHash yields the occurrences that have a hash, the latest first.
func (x *Index) WithHash(hash event.Hash) iter.Seq[ID] { return x.withHash(fingerprintOf(hash)) }

// Has reports whether any occurrence has a hash.
func (x *Index) Has(hash event.Hash) bool { return x.latest(fingerprintOf(hash)) != None }

// Matched reports whether any log has an occurrence.
func (x *Index) Matched(id ID) bool { return x.stored.state(id).lastLog() > 0 }

// LastLog returns the number of the last log that has an occurrence, from 1.
func (x *Index) LastLog(id ID) int { return int(x.stored.state(id).lastLog()) }

// Expected reports whether an occurrence was added as one that the log should have.
func (x *Index) Expected(id ID) bool { return x.stored.state(id)&expected != 0 }

// Guessed reports whether an occurrence is matched only by an event that may be
// a copy of an identical one: logs with no times overlap, and no one of them has both.
func (x *Index) Guessed(id ID) bool { return x.stored.state(id)&guessed != 0 }

// Time returns the time that an occurrence was added with.
func (x *Index) Time(id ID) event.Time { return timeOf(x.stored.millis(id)) }

// Partner returns the other event of an occurrence's call, or None.
func (x *Index) Partner(id ID) ID {
	switch {
	case x.stored.state(id)&isResponse != 0:
		return id - 1
	case id+1 < x.Len() && x.stored.state(id+1)&isResponse != 0:
		return id + 1
	}
	return None
}

// A fingerprint stands for a hash in 96 bits. Each process draws its seeds
// afresh, so nobody can write an event that passes for another.
type fingerprint [3]uint32

var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func fingerprintOf(hash event.Hash) fingerprint { return fingerprintBytes(hash[:]) }

func fingerprintBytes(data []byte) fingerprint {
	a, b := maphash.Bytes(seeds[0], data), maphash.Bytes(seeds[1], data)
	return fingerprint{uint32(a), uint32(a >> 32), uint32(b)}
}

// A list is a slice that grows in pieces, so that it is never copied and has little room to spare.
type list[T any] struct {
	pieces [][]T
	length int
}

const pieceLength = 1 << 10

func (l *list[T]) at(i int) *T { return &l.pieces[i/pieceLength][i%pieceLength] }

func (l *list[T]) add(item T) {
	if l.length == len(l.pieces)*pieceLength {
		l.pieces = append(l.pieces, make([]T, pieceLength))
	}
	l.length++
	*l.at(l.length - 1) = item
}
