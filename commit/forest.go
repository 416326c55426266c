package commit

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"trailctl/commit/poseidon"
)

// leafBatch is how many leaves are hashed at a time: enough to fill the kernel's
// lanes, and few enough to stay in the cache.
const leafBatch = 256

// A forest builds the trees of many documents together, level by level, so that
// every call to Poseidon is a large batch whatever their shapes.
type forest struct {
	parser  parser
	scalar  scalar
	paths   [32]pathHash // by leaf: documents of one shape have the same paths
	trees   []tree
	pending []poseidon.Element // path, value and randomness of leaves not yet hashed
	nodes   []poseidon.Element // the current level of each unfinished tree in turn
}

type tree struct {
	width int // nodes at the current level, without padding
	depth int
}

// A pathHash remembers the hash of the last short path that it was given.
type pathHash struct {
	path []byte
	sum  poseidon.Element
}

func (p *pathHash) hash(path []byte) poseidon.Element {
	if len(path) > 256 {
		return sha256.Sum256(path)
	}
	if !bytes.Equal(p.path, path) {
		p.path, p.sum = append(p.path[:0], path...), sha256.Sum256(path)
	}
	return p.sum
}

func newForest(documents int) *forest {
	const usualLeaves = 8
	return &forest{
		trees: make([]tree, 0, documents),
		nodes: make([]poseidon.Element, 0, usualLeaves*documents),
	}
}

// add reads a document and queues its leaves. It shows each to observe, if that
// is not nil. After an error the forest is of no further use.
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
		f.pending = append(f.pending, f.paths[leaves%len(f.paths)].hash(path), f.scalar.element(), randomness)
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
	pairs := make([]poseidon.Element, 0, len(f.nodes)+len(f.trees)+2)
	var padding poseidon.Element // the root of an all-zero subtree of this level's height
	for level := 0; ; level++ {
		pairs = pairs[:0]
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
				if pairs = append(pairs, nodes...); t.width%2 == 1 {
					pairs = append(pairs, padding)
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
		pairs = append(pairs, padding, padding)
		f.nodes = slices.Grow(f.nodes[:0], len(pairs)/2)[:len(pairs)/2]
		poseidon.Batch2(f.nodes, pairs)
		padding = f.nodes[len(f.nodes)-1]
	}
}
