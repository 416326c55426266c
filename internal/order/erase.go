package order

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/bits"

	"github.com/dustin/go-humanize/english"

	"trailctl/internal/event"
	"trailctl/internal/parallel"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/seal"
)

// ErrNothingChosen means that an erasure would destroy nothing.
var ErrNothingChosen = errors.New("the trail has no such entry, so nothing was erased; trailctl search shows what it has")

// Erase drafts an order that destroys the chosen entries.
func (d *Draft) Erase(ctx context.Context, choice Choice) error {
	d.Kind, d.Destroys = trail.Erase, true
	keys := vault.NewKeyring(d.keys)
	blocks, err := choose(ctx, d.vault, keys, choice)
	if err != nil {
		return err
	}
	var counts [event.Kinds]int
	runs := map[int]bool{}
	for i := range blocks {
		b := &blocks[i]
		runs[b.Run().Number] = true
		if !keys.Holds(b.Run()) {
			return unopened(b.Block, seal.ErrWrongKey)
		}
		for _, word := range b.bits.Bits() {
			counts[b.Segment.Kind] += bits.OnesCount(uint(word))
		}
	}
	if len(blocks) == 0 {
		if latest := d.latest(); latest == nil || latest.Reason != d.Reason {
			return ErrNothingChosen
		}
		// The same command was run before, and left nothing to erase.
		d.Given = true
		return nil
	}
	d.Count = int64(counts[event.Call] + counts[event.Other] + counts[event.SecondVersion])
	d.planf("It destroys the fields, records and events of %s, %s and %s, in %s.", english.Plural(counts[event.Call], "call", ""),
		english.Plural(counts[event.Other], "other event", ""), english.Plural(counts[event.SecondVersion], "second version", ""), english.Plural(len(runs), "run", ""))
	d.planf("Their times and event hashes stay, and so do the names of servers and log files in each run's totals.")
	d.planf("The registry keeps the hashes and the actor's pseudonym, or name, that it was sent. Copies of the vault, receipts and the logs themselves are not touched.")
	d.prepare = func(ctx context.Context, packs io.Writer) error {
		return parallel.Map(ctx, parallel.Each(blocks, func(b chosenBlock) int64 { return b.LargestPack() }),
			func(_ context.Context, b chosenBlock) (erasedBlock, error) { return b.erase(keys) },
			func(_ chosenBlock, e erasedBlock) error {
				_, err := packs.Write(e.packs)
				return cmp.Or(err, addTarget(d, e.Erasure))
			})
	}
	return nil
}

// An erasedBlock is one line of an order's targets, and the packs that it names.
type erasedBlock struct {
	trail.Erasure
	packs []byte
}

func (b *chosenBlock) erase(keys *vault.Keyring) (erasedBlock, error) {
	run := b.Run()
	e := erasedBlock{Run: run.Number, Kind: b.Segment.Kind, First: b.First(), Root: b.Root}
	entries, err := b.Read()
	if err != nil {
		return e, err
	}
	first := 0
	for number, pack := range b.Packs {
		before := len(e.Entries)
		for i := first; i < first+pack.Entries; i++ {
			if b.bits.Bit(i) == 1 {
				remains := trail.RemainsOf(&entries[i])
				e.Entries = append(e.Entries, remains)
				entries[i] = remains.Entry(run.Number, e.Kind)
			}
		}
		if len(e.Entries) > before {
			if err := e.replacePack(b.Block, number, entries[first:first+pack.Entries], keys); err != nil {
				return e, err
			}
		}
		first += pack.Entries
	}
	if run.Checkpoint.Statement.IsFormat1() {
		e.Digest = trail.Format1Digest(entries)
	}
	return e, nil
}

// replacePack seals a pack anew without its erased events, and of the same size, so that no other pack moves.
func (e *erasedBlock) replacePack(b *vault.Block, number int, entries []trail.Entry, keys *vault.Keyring) error {
	events, err := b.OpenPack(number, keys)
	if err != nil {
		return unopened(b, err)
	}
	plain := make([]byte, 0, b.Packs[number].Size)
	for i := range entries {
		if entries[i].Erased {
			events[i] = trail.Events{}
		}
		plain = events[i].Append(plain)
	}
	room := int(b.Packs[number].Bytes - seal.Overhead)
	packed, err := trail.CompressWithin(plain, room)
	if err != nil {
		return fmt.Errorf("%s: %w", b, err)
	}
	sealer, err := seal.NewSealer(b.Run().Manifest.EventKey())
	if err != nil {
		return err
	}
	start := len(e.packs)
	e.packs = sealer.Seal(e.packs, append(packed, make([]byte, room-len(packed))...))
	e.Packs = append(e.Packs, trail.Replacement{Number: number, Used: int64(len(packed)), SHA256: sha256.Sum256(e.packs[start:])})
	return nil
}
