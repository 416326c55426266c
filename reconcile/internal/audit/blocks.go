package audit

import (
	"fmt"
	"hash/maphash"
	"slices"

	"trailctl/commit"
	"trailctl/internal/event"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/seal"
)

// An Inspection is a block's rows as the vault has them now, and what is wrong with them.
type Inspection struct {
	Entries     []trail.Entry
	Roots       []commit.Hash // recomputed; none for other events
	Faults      []string      // for each entry; empty if it is sound
	Damage      []string      // what is no one entry's fault
	Lost        bool          // the block may have had entries that are not among these
	Fingerprint uint64        // of Entries
}

// Sound reports whether nothing is wrong.
func (in *Inspection) Sound() bool {
	return len(in.Damage) == 0 && !slices.ContainsFunc(in.Faults, func(fault string) bool { return fault != "" })
}

// Inspect recomputes every root and leaf of a block, and checks them against its
// checkpoint. It names the damaged rows, if the block's root can still confirm the others.
func Inspect(b *vault.Block) (*Inspection, error) {
	entries, err := b.ReadUnchecked()
	if vault.Unavailable(err) {
		return nil, err
	} else if err != nil {
		return &Inspection{Damage: []string{err.Error()}, Lost: true}, nil
	}
	in := &Inspection{Entries: entries[:min(len(entries), trail.BlockEntries)]}
	if int64(len(entries)) != b.Entries {
		in.Damage = append(in.Damage, fmt.Sprintf("%s has %d rows, and its checkpoint vouches for %d", b, len(entries), b.Entries))
	}
	if b.Segment.Kind != event.Other {
		if in.Roots, _, err = trail.Roots(in.Entries); err != nil {
			return nil, err
		}
	}
	format := b.Run().Format()
	in.Faults = make([]string, len(in.Entries))
	for i := range in.Entries {
		switch e := &in.Entries[i]; {
		case e.Erased:
		case in.Roots != nil && e.Root != in.Roots[i]:
			in.Faults[i] = "the vault's row was edited: its record and randomness do not give its root"
		case in.Roots != nil && seal.HashDocument(e.Sealed) != e.DocHash:
			in.Faults[i] = "the vault's sealed record was replaced: it does not give its docHash"
		case e.ComputeLeaf(format) != e.Leaf:
			in.Faults[i] = "the vault's row was edited: it does not give its leaf"
		}
	}
	in.Lost = trail.TreeOf(in.Entries).Root() != b.Root && !in.restoreLeaves(b)
	if in.Lost {
		for i := range in.Faults {
			in.Faults[i] = fmt.Sprintf("the rows of %s do not give the root that its checkpoint vouches for", b)
		}
	} else if in.Sound() && !b.DigestHolds(in.Entries) {
		in.Damage = append(in.Damage, fmt.Sprintf("the sources, lines or hints in %s were edited", b))
	}
	in.Fingerprint = Fingerprint(in.Entries)
	return in, nil
}

var seed = maphash.MakeSeed()

// Fingerprint stands for rows that were inspected, so that reading them again need not
// recompute their leaves. Its seed is drawn afresh by each process.
func Fingerprint(entries []trail.Entry) (sum uint64) {
	type content struct {
		before            uint64
		record            event.Record
		stream            event.Stream
		columns           trail.Columns
		id, file, subject string
		seq               int64
		randomness        [commit.RandomnessSize]byte
		root              commit.Hash
		docHash           seal.DocHash
		leaf              event.Hash
	}
	for i := range entries {
		e := &entries[i]
		sum = maphash.Comparable(seed, content{sum, e.Record, e.Stream, e.Columns, e.ID, e.File, e.Subject, e.Seq, e.Randomness, e.Root, e.DocHash, e.Leaf})
	}
	return sum
}

// restoreLeaves mends the rows if only their roots or leaves were edited.
func (in *Inspection) restoreLeaves(b *vault.Block) bool {
	restored := slices.Clone(in.Entries)
	for i := range restored {
		if in.Roots != nil && !restored[i].Erased {
			restored[i].Root = in.Roots[i]
		}
		restored[i].Leaf = restored[i].ComputeLeaf(b.Run().Format())
	}
	if trail.TreeOf(restored).Root() != b.Root {
		return false
	}
	in.Entries = restored
	return true
}

// InspectWithEvents is Inspect that also checks the block's sealed events.
func InspectWithEvents(b *vault.Block) (*Inspection, error) {
	in, err := Inspect(b)
	for pack := 0; err == nil && pack < len(b.Packs); pack++ {
		if _, _, err = b.SealedPack(pack); err != nil && !vault.Unavailable(err) {
			in.Damage = append(in.Damage, err.Error())
			err = nil
		}
	}
	return in, err
}
