package trail

import (
	"crypto/sha256"

	"golang.org/x/mod/sumdb/tlog"

	"trailctl/internal/event"
)

// A Tree is an RFC 6962 tree, level by level from the bottom. Blocks and
// segments hold a power of two of entries, so the tree over their roots has the
// same root as the tree over their entries, and the proofs join end to end.
type Tree [][]event.Hash

// NewTree builds the tree over leaves, or over the roots of subtrees.
func NewTree(level []event.Hash) Tree {
	tree := Tree{level}
	for len(level) > 1 {
		above := make([]event.Hash, 0, (len(level)+1)/2)
		for ; len(level) > 1; level = level[2:] {
			above = append(above, event.Hash(tlog.NodeHash(tlog.Hash(level[0]), tlog.Hash(level[1]))))
		}
		level = append(above, level...) // an odd node moves up as it is
		tree = append(tree, level)
	}
	return tree
}

// TreeOver builds the tree over one hash of each item.
func TreeOver[T any](items []T, hash func(*T) event.Hash) Tree {
	level := make([]event.Hash, len(items))
	for i := range items {
		level[i] = hash(&items[i])
	}
	return NewTree(level)
}

// Root returns the tree's root.
func (t Tree) Root() event.Hash {
	if top := t[len(t)-1]; len(top) == 1 {
		return top[0]
	}
	return sha256.Sum256(nil)
}

// Prove returns the path from leaf i to the root.
func (t Tree) Prove(i int) []event.Hash {
	path := []event.Hash{}
	for _, level := range t {
		if sibling := i ^ 1; sibling < len(level) {
			path = append(path, level[sibling])
		}
		i /= 2
	}
	return path
}

// Proves reports whether path shows that leaf is entry i of its kind in the statement's run.
func (s Statement) Proves(kind event.Kind, leaf event.Hash, i int64, path []event.Hash) bool {
	count, root := s.List(kind)
	if count > MaxRunEntries {
		return false
	}
	proof := make(tlog.RecordProof, len(path))
	for j, hash := range path {
		proof[j] = tlog.Hash(hash)
	}
	return tlog.CheckRecord(proof, count, tlog.Hash(root), i, tlog.Hash(leaf)) == nil
}
