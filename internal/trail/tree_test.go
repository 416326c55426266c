package trail

import (
	"slices"
	"testing"

	"golang.org/x/mod/sumdb/tlog"

	"trailctl/commit"
	"trailctl/internal/event"
	"trailctl/seal"
)

func TestEveryTreeUpTo100Leaves(t *testing.T) {
	var stored []tlog.Hash
	read := tlog.HashReaderFunc(func(indexes []int64) (hashes []tlog.Hash, _ error) {
		for _, i := range indexes {
			hashes = append(hashes, stored[i])
		}
		return hashes, nil
	})
	var leaves []event.Hash
	for n := int64(1); n <= 100; n++ {
		root, docHash := commit.Hash{31: byte(n)}, seal.DocHash{byte(n)}
		leaves = append(leaves, Format1Leaf(root, docHash))
		added, _ := tlog.StoredHashes(n-1, append(root[:], docHash[:]...), read)
		stored = append(stored, added...)
		tree := NewTree(leaves)
		if want, err := tlog.TreeHash(n, read); err != nil || tree.Root() != event.Hash(want) {
			t.Fatalf("%d leaves: root %s, want %s, %v", n, tree.Root(), want, err)
		}

		const block = 8
		var subtrees []event.Hash
		for chunk := range slices.Chunk(leaves, block) {
			subtrees = append(subtrees, NewTree(chunk).Root())
		}
		statement := Statement{Count: n, CallsRoot: tree.Root()}
		for i, leaf := range leaves {
			first := i / block * block
			path := append(NewTree(leaves[first:min(first+block, len(leaves))]).Prove(i%block), NewTree(subtrees).Prove(i/block)...)
			if !statement.Proves(event.Call, leaf, int64(i), path) || statement.Proves(event.Call, leaf, int64(i+1), path) {
				t.Fatalf("leaf %d of %d: the joined proof fails, or proves another place", i, n)
			}
			for j := range path {
				path[j][i%32] ^= 1
				if statement.Proves(event.Call, leaf, int64(i), path) {
					t.Fatalf("leaf %d of %d: a flipped bit in hash %d passes", i, n, j)
				}
				path[j][i%32] ^= 1
			}
		}
	}
}
