package trail

import (
	"crypto/sha256"

	"golang.org/x/mod/sumdb/tlog"

	"trailctl/commit"
	"trailctl/ingest"
	"trailctl/seal"
)

// Leaf returns the hash that stands for a call in its run's tree.
func Leaf(root commit.Hash, docHash seal.DocHash) ingest.Hash {
	var data [1 + 32 + 32]byte // RFC 6962 starts a leaf with a zero byte
	copy(data[1:], root[:])
	copy(data[33:], docHash[:])
	return sha256.Sum256(data[:])
}

// A Tree is an RFC 6962 tree, level by level from the bottom. Blocks and
// segments hold a power of two of calls, so the tree over their roots has the
// same root as the tree over their calls, and the proofs join end to end.
type Tree [][]ingest.Hash

// NewTree builds the tree over leaves, or over the roots of subtrees.
func NewTree(level []ingest.Hash) Tree {
	tree := Tree{level}
	for len(level) > 1 {
		above := make([]ingest.Hash, 0, (len(level)+1)/2)
		for ; len(level) > 1; level = level[2:] {
			above = append(above, ingest.Hash(tlog.NodeHash(tlog.Hash(level[0]), tlog.Hash(level[1]))))
		}
		level = append(above, level...)
		tree = append(tree, level)
	}
	return tree
}

// Root returns the tree's root.
func (t Tree) Root() ingest.Hash {
	if top := t[len(t)-1]; len(top) == 1 {
		return top[0]
	}
	return sha256.Sum256(nil)
}

// Prove returns the path from leaf i to the root.
func (t Tree) Prove(i int) []ingest.Hash {
	path := []ingest.Hash{}
	for _, level := range t {
		if sibling := i ^ 1; sibling < len(level) {
			path = append(path, level[sibling])
		}
		i /= 2
	}
	return path
}

// Proves reports whether path shows that leaf is call i of the statement's run.
func (s Statement) Proves(leaf ingest.Hash, i int64, path []ingest.Hash) bool {
	if s.Count > MaxRunCalls {
		return false
	}
	proof := make(tlog.RecordProof, len(path))
	for j, hash := range path {
		proof[j] = tlog.Hash(hash)
	}
	return tlog.CheckRecord(proof, s.Count, tlog.Hash(s.CallsRoot), i, tlog.Hash(leaf)) == nil
}
