package match

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"math/bits"
	"slices"

	"trailctl/internal/event"
)

// A trait is something that a changed entry can still have in common with the registered one.
type trait uint16

const (
	sameEvent trait = 1 << iota
	sameID
	sameTime
	sameServer
	sameTool // or, of other events, the method
	sameActor
	sameArgs
	sameOutcome
	traitCount = iota

	sameRecord = sameTime | sameServer | sameTool | sameActor | sameArgs | sameOutcome
)

// A class is what is left over of an entry. Only the same event pairs across classes.
type class uint8

const (
	requests class = 1 << iota
	responses
	others

	calls = requests | responses
)

// A rule pairs the candidates that agree in some traits.
type rule struct {
	classes class
	agree   trait
	needs   trait                 // these may not be null
	applies func(*Candidate) bool // to the log's candidate; if nil, to every one
}

// rules go from the surest to the least sure. Ids start again on each
// connection, so an id alone does not tie an entry that is newer than the trail.
var rules = []rule{
	{calls | others, sameEvent, sameEvent, nil},
	{calls | others, sameID | sameTime, sameID | sameTime, nil},
	{calls, sameRecord, sameTime, nil},
	{calls, sameID | sameTool | sameArgs, sameID, nil},
	{calls | others, sameID | sameTool, sameID, isInside},
	{calls, sameID, sameID, isInside},
	{calls, sameRecord, 0, nil},
	{calls, sameRecord &^ sameOutcome, 0, nil},
	{calls, sameRecord &^ sameActor, 0, nil},
	{calls, sameRecord &^ sameTool, 0, nil},
	{calls, sameRecord &^ sameServer, 0, nil},
	{calls, sameRecord &^ sameArgs, 0, nil},
	{calls, sameRecord&^sameTime | sameID, 0, func(c *Candidate) bool { return !c.Repeats }},
	{calls, sameTime | sameArgs, sameTime | sameArgs, nil},
	{calls, sameTime | sameServer | sameTool, sameTime, nil},
	{calls, sameTime | sameServer | sameActor, sameTime, nil},
	{calls, sameTime | sameTool | sameActor, sameTime, nil},
	{calls, sameTime, sameTime, func(c *Candidate) bool { return c.unreadable }},
	{others, sameTime | sameTool, sameTime, nil},
	{others, sameTool, sameTool, isInside},
}

func isInside(c *Candidate) bool { return !c.Outside }

// A Candidate is an entry with an event that is left over, on either side.
type Candidate struct {
	traits     [traitCount]uint64 // hashed; zero is null
	time       int64
	class      class
	unreadable bool

	// The rest is for the log's candidates.

	Outside bool // its time is not one that the trail covers
	Repeats bool // the trail has its hash
}

var traitSeed = maphash.MakeSeed()

// CandidateOf describes an entry whose request, or else whose response, is left over.
func CandidateOf(e *event.Entry, half int) Candidate {
	r, ev := &e.Record, e.Events()[half]
	c := Candidate{class: requests, unreadable: r.Outcome == event.Unreadable}
	at, tool := ev.StatedTime(), r.Tool
	switch {
	case half == event.Response:
		c.class = responses
	case e.Kind == event.Other:
		c.class, at, tool = others, ev.Time, "method:"+e.Method
	}
	c.time, c.traits = millisOf(at), [traitCount]uint64{
		hashTrait(ev.Hash), hashTrait(e.ID), hashTrait(at), hashTrait(r.Server),
		hashTrait(tool), hashTrait(r.Actor), hashTrait(r.ArgsHash), hashTrait(r.Outcome),
	}
	return c
}

func hashTrait[T comparable](value T) uint64 {
	var null T
	if value == null {
		return 0
	}
	return max(1, maphash.Comparable(traitSeed, value))
}

// candidateSize is the length of what Append writes.
const candidateSize = 8*traitCount + 8 + 4

// Append writes the candidate for Parse. Its hashes mean nothing to another process.
func (c *Candidate) Append(dst []byte) []byte {
	for _, hash := range c.traits {
		dst = binary.LittleEndian.AppendUint64(dst, hash)
	}
	return append(binary.LittleEndian.AppendUint64(dst, uint64(c.time)), byte(c.class), oneIf(c.unreadable), oneIf(c.Outside), oneIf(c.Repeats))
}

// Parse reads what Append wrote.
func (c *Candidate) Parse(data []byte) error {
	if len(data) != candidateSize {
		return fmt.Errorf("a candidate of %d bytes", len(data))
	}
	for t := range c.traits {
		c.traits[t], data = binary.LittleEndian.Uint64(data), data[8:]
	}
	c.time, data = int64(binary.LittleEndian.Uint64(data)), data[8:]
	c.class, c.unreadable, c.Outside, c.Repeats = class(data[0]), data[1] != 0, data[2] != 0, data[3] != 0
	return nil
}

// Candidates is one side's list. Pair goes through it once for each rule, so it need not be in memory.
type Candidates interface {
	Len() int
	// Each calls use with the candidates in order. It may leave out those that are not to be paired.
	Each(use func(number int, c *Candidate)) error
}

// Pair decides which of the log's candidates are registered ones with other
// content. For each of found it returns the number of one of registered, or -1.
func Pair(registered, found Candidates) ([]int32, error) {
	partners, taken := slices.Repeat([]int32{-1}, found.Len()), make([]bool, registered.Len())
	left := min(registered.Len(), found.Len())
	if left == 0 {
		return partners, nil
	}
	ours, theirs := make([]keyed, 0, registered.Len()), make([]keyed, 0, found.Len())
	for _, r := range rules {
		if left == 0 {
			break
		}
		ours, err := r.keyed(ours, registered, func(i int, _ *Candidate) bool { return !taken[i] })
		if err != nil {
			return nil, err
		}
		theirs, err := r.keyed(theirs, found, func(i int, c *Candidate) bool {
			return partners[i] < 0 && (r.applies == nil || r.applies(c))
		})
		if err != nil {
			return nil, err
		}
		pairByKey(ours, theirs, func(a, b keyed) {
			partners[b.at], taken[a.at], left = a.at, true, left-1
		})
	}
	return partners, nil
}

// A keyed is a candidate, keyed for one rule.
type keyed struct {
	key  uint64
	time int64
	at   int32
}

// keyed returns the open candidates that a rule applies to, sorted by key and then time. It reuses room.
func (r rule) keyed(room []keyed, candidates Candidates, open func(int, *Candidate) bool) ([]keyed, error) {
	all := room[:0]
	err := candidates.Each(func(i int, c *Candidate) {
		if c.class&r.classes == 0 || !open(i, c) {
			return
		}
		var key struct {
			traits [traitCount]uint64
			class  class
		}
		var present trait
		for t, hash := range c.traits {
			if r.agree&(1<<t) != 0 && hash != 0 {
				key.traits[t], present = hash, present|1<<t
			}
		}
		if r.agree != sameEvent {
			key.class = c.class
		}
		if present&r.needs == r.needs && (r.needs != 0 || bits.OnesCount16(uint16(present&^sameOutcome)) >= 2) {
			all = append(all, keyed{maphash.Comparable(traitSeed, key), c.time, int32(i)})
		}
	})
	slices.SortFunc(all, func(a, b keyed) int {
		if a.key != b.key {
			return cmp.Compare(a.key, b.key)
		}
		return cmp.Or(cmp.Compare(a.time, b.time), cmp.Compare(a.at, b.at))
	})
	return all, err
}

// pairByKey pairs the candidates that share a key. Where one side has more of them, the nearest in time win.
func pairByKey(ours, theirs []keyed, pair func(our, their keyed)) {
	distance := func(a, b keyed) int64 { return abs(a.time - b.time) }
	for len(ours) > 0 && len(theirs) > 0 {
		key := min(ours[0].key, theirs[0].key)
		a, b := cutKey(&ours, key), cutKey(&theirs, key)
		for len(a) > 0 && len(b) > 0 {
			switch {
			case len(a) > len(b) && distance(a[1], b[0]) < distance(a[0], b[0]):
				a = a[1:]
			case len(b) > len(a) && distance(a[0], b[1]) < distance(a[0], b[0]):
				b = b[1:]
			default:
				pair(a[0], b[0])
				a, b = a[1:], b[1:]
			}
		}
	}
}

// cutKey takes the candidates that have a key off the front of a list.
func cutKey(list *[]keyed, key uint64) (front []keyed) {
	n := 0
	for n < len(*list) && (*list)[n].key == key {
		n++
	}
	front, *list = (*list)[:n], (*list)[n:]
	return front
}
