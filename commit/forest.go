package commit

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"sync"

	"trailctl/commit/poseidon"
)

// leafBatch is how many leaves are hashed at a time: enough to fill the kernel's
// lanes, and few enough to stay in the cache.
const leafBatch = 256

// A forest builds the trees of many documents together, level by level, so that
// every call to Poseidon is a large batch whatever their shapes.
type forest struct {
	parser parser
	scalar scalar
	// By leaf: documents of one shape have the same paths, and often the same values.
	paths, values [32]lastHash

	trees    []tree
	pending  []poseidon.Element // path, value and randomness of leaves not yet hashed
	nodes    []poseidon.Element // the current level of each unfinished tree in turn
	pairs    []poseidon.Element // the same, with each tree padded to an even width
	paddings []poseidon.Element // by height, the root of an all-zero subtree
}

type tree struct {
	width int // nodes at the current level, without padding
	depth int
}

// A lastHash remembers the hash of the last short text that it was given.
// No text is empty.
type lastHash struct {
	text []byte
	sum  poseidon.Element
}

func (h *lastHash) hash(text []byte) poseidon.Element {
	if len(text) > 256 {
		return sha256.Sum256(text)
	}
	if !bytes.Equal(h.text, text) {
		h.text, h.sum = append(h.text[:0], text...), sha256.Sum256(text)
	}
	return h.sum
}

// Fresh buffers for every batch would cost page faults and garbage collections.
var forests = sync.Pool{New: func() any { return new(forest) }}

func newForest() *forest { return forests.Get().(*forest) }

// release passes the buffers on to a later batch, unless they are unusually
// large. It keeps no document's text.
func (f *forest) release() {
	const maxKept = 1 << 16
	if max(cap(f.trees), cap(f.nodes), cap(f.pairs)) <= maxKept {
		*f = forest{trees: f.trees[:0], pending: f.pending[:0], nodes: f.nodes[:0], pairs: f.pairs[:0], paddings: f.paddings}
		forests.Put(f)
	}
}

// add reads a document and queues its leaves. It shows each to observe, if that
// is not nil. After an error the forest can only be released.
func (f *forest) add(doc Document, maxLeaves int, observe func(path, text []byte)) error {
	if len(doc.Randomness) == 0 {
		return errors.New("no randomness")
	}
	if doc.MaxDepth < 0 || doc.MaxDepth > MaxTreeDepth {
		return fmt.Errorf("a maxDepth of %d is outside the limits of 0 and %d", doc.MaxDepth, MaxTreeDepth)
	}
	if err := f.parser.parse(doc.JSON); err != nil {
		return err
	}
	if err := f.parser.checkLeaves(maxLeaves); err != nil {
		return err
	}
	randomness := doc.Randomness.element()
	leaves := 0
	err := f.parser.walk(func(r role, path, text []byte) error {
		if r != leaf {
			return nil
		}
		leaves++
		if observe != nil {
			observe(path, text)
		}
		f.scalar.set(text)
		place := leaves % len(f.paths)
		f.pending = append(f.pending, f.paths[place].hash(path), f.scalar.element(&f.values[place]), randomness)
		if len(f.pending) == 3*leafBatch {
			f.hashPending()
		}
		return nil
	})
	t := tree{width: leaves}
	if leaves > 0 {
		t.depth = max(bits.Len(uint(leaves-1)), doc.MaxDepth)
	}
	f.trees = append(f.trees, t)
	return err
}

func (f *forest) hashPending() {
	done, count := len(f.nodes), len(f.pending)/3
	f.nodes = slices.Grow(f.nodes, count)[:done+count]
	poseidon.Batch3(f.nodes[done:], f.pending)
	f.pending = f.pending[:0]
}

// roots finishes every tree. It shows each level below a root to observe, if
// that is not nil, padded to an even length.
func (f *forest) roots(observe func(document, level int, nodes []poseidon.Element)) []Hash {
	f.hashPending()
	roots := make([]Hash, len(f.trees))
	f.pairs = slices.Grow(f.pairs, len(f.nodes)+len(f.trees))
	for level := 0; ; level++ {
		pairs := f.pairs
		rest := f.nodes
		for i := range f.trees {
			t := &f.trees[i]
			nodes := rest[:t.width]
			rest = rest[t.width:]
			switch {
			case t.width == 0:
			case t.depth == level:
				roots[i], t.width = Hash(nodes[0]), 0
			default:
				start := len(pairs)
				pairs = append(pairs, nodes...)
				if t.width%2 == 1 {
					pairs = append(pairs, f.padding(level))
				}
				if observe != nil {
					observe(i, level, pairs[start:])
				}
				t.width = (t.width + 1) / 2
			}
		}
		if len(pairs) == 0 {
			return roots
		}
		f.nodes = slices.Grow(f.nodes[:0], len(pairs)/2)[:len(pairs)/2]
		poseidon.Batch2(f.nodes, pairs)
	}
}

func (f *forest) padding(height int) poseidon.Element {
	if len(f.paddings) == 0 {
		f.paddings = append(f.paddings, poseidon.Element{})
	}
	for len(f.paddings) <= height {
		below := f.paddings[len(f.paddings)-1]
		f.paddings = append(f.paddings, poseidon.Hash2(below, below))
	}
	return f.paddings[height]
}
