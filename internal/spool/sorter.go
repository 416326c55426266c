package spool

import (
	"bytes"
	"cmp"
	"container/heap"
	"errors"
	"iter"
	"slices"
)

// sortedInMemory is how much a Sorter holds before it spools.
const sortedInMemory = 24 << 20

// A Sorter puts records in the order of their bytes. What does not fit in memory
// waits in spools. The zero Sorter is empty.
type Sorter struct {
	held   [][]byte
	size   int
	spools []*Spool
	limit  int // in place of sortedInMemory, for tests
}

// Add takes in a record, and keeps it.
func (s *Sorter) Add(record []byte) error {
	s.held, s.size = append(s.held, record), s.size+cap(record)
	if s.size < cmp.Or(s.limit, sortedInMemory) {
		return nil
	}
	slices.SortFunc(s.held, bytes.Compare)
	spool := new(Spool)
	s.spools = append(s.spools, spool)
	for _, record := range s.held {
		if err := spool.Add(record); err != nil {
			return err
		}
	}
	s.held, s.size = nil, 0
	return spool.release()
}

var errStopped = errors.New("the merge has stopped")

// Each calls use with every record, in order.
func (s *Sorter) Each(use func(record []byte) error) error {
	slices.SortFunc(s.held, bytes.Compare)
	sources := []iter.Seq[[]byte]{slices.Values(s.held)}
	var failure error
	for _, spool := range s.spools {
		sources = append(sources, func(yield func([]byte) bool) {
			err := spool.Each(func(record []byte) error {
				if !yield(record) {
					return errStopped
				}
				return nil
			})
			if err != nil && !errors.Is(err, errStopped) {
				failure = err
			}
		})
	}
	var merged heads
	for _, source := range sources {
		next, stop := iter.Pull(source)
		defer stop()
		if record, ok := next(); ok {
			heap.Push(&merged, head{record, next})
		}
	}
	for len(merged) > 0 && failure == nil {
		if err := use(merged[0].record); err != nil {
			return err
		}
		var more bool
		if merged[0].record, more = merged[0].next(); more {
			heap.Fix(&merged, 0)
		} else {
			heap.Pop(&merged)
		}
	}
	return failure
}

// Close discards the records.
func (s *Sorter) Close() {
	for _, spool := range s.spools {
		spool.Close()
	}
	*s = Sorter{}
}

// A head is the first record that is left of a sorted sequence.
type head struct {
	record []byte
	next   func() ([]byte, bool)
}

// heads implements heap.Interface.
type heads []head

func (h heads) Len() int           { return len(h) }
func (h heads) Less(i, j int) bool { return bytes.Compare(h[i].record, h[j].record) < 0 }
func (h heads) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *heads) Push(x any)        { *h = append(*h, x.(head)) }

func (h *heads) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
