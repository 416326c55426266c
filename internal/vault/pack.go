package vault

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"

	"trailctl/internal/event"
	"trailctl/internal/trail"
	"trailctl/seal"
)

func (b *Block) packOffset(pack int) int64 {
	offset := b.offset
	for _, earlier := range b.Packs[:pack] {
		offset += earlier.Bytes
	}
	return offset
}

// PackForms returns the forms that a pack can have: as it was sealed, and then as each erase order replaced it.
func (b *Block) PackForms(number int) ([]trail.Replacement, error) {
	pack := b.Packs[number]
	forms := []trail.Replacement{{Number: number, Used: pack.Bytes - seal.Overhead, SHA256: pack.SHA256}}
	erasures, err := b.Erasures()
	for _, erasure := range erasures {
		for _, replacement := range erasure.Packs {
			if replacement.Number == number {
				forms = append(forms, replacement)
			}
		}
	}
	return forms, err
}

// SealedPack returns one of the block's packs as it is stored, and which of its forms that is.
func (b *Block) SealedPack(number int) ([]byte, trail.Replacement, error) {
	forms, err := b.PackForms(number)
	if err != nil {
		return nil, trail.Replacement{}, err
	}
	sealed, err := b.Run().vault.store.Pack(b, number)
	if err != nil {
		return nil, trail.Replacement{}, err
	}
	sum := event.Hash(sha256.Sum256(sealed))
	for _, form := range forms {
		if form.SHA256 == sum {
			return sealed, form, nil
		}
	}
	return nil, trail.Replacement{}, fmt.Errorf("the sealed events at byte %d of %s were edited", b.packOffset(number), b.Run().file(b.Segment.file("events")))
}

// writePacks writes the block's sealed packs, one after another.
func (b *Block) writePacks(w io.Writer) error {
	for number := range b.Packs {
		sealed, _, err := b.SealedPack(number)
		if err == nil {
			_, err = w.Write(sealed)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// OpenPack returns the events of one pack. The error wraps seal.ErrWrongKey if no key at hand opens it.
func (b *Block) OpenPack(number int, keys *Keyring) ([]trail.Events, error) {
	sealed, form, err := b.SealedPack(number)
	if err != nil {
		return nil, err
	}
	packed, err := keys.events(b.Run()).Open(sealed)
	if err != nil {
		return nil, err
	}
	return b.Packs[number].Unpack(packed[:max(0, min(form.Used, int64(len(packed))))])
}

// An EventReader opens the events of one block's entries, a pack at a time.
type EventReader struct {
	block *Block
	keys  *Keyring

	first, end int64 // the Seqs of the pack that is open
	events     []trail.Events
	err        error
}

// Events returns a reader for the block's events.
func (b *Block) Events(keys *Keyring) *EventReader { return &EventReader{block: b, keys: keys} }

// Of returns an entry's events, once checked against its record. An erased one has none.
// The error wraps seal.ErrWrongKey if no key at hand opens them.
func (r *EventReader) Of(e *trail.Entry) (trail.Events, error) {
	if e.Erased {
		return trail.Events{}, nil
	}
	if e.Seq < r.first || e.Seq >= r.end {
		r.end = r.block.First()
		for i, pack := range r.block.Packs {
			r.first, r.end = r.end, r.end+int64(pack.Entries)
			if e.Seq < r.end {
				r.events, r.err = r.block.OpenPack(i, r.keys)
				break
			}
		}
	}
	if r.err != nil {
		return trail.Events{}, r.err
	}
	events := r.events[e.Seq-r.first]
	if !events.Match(&e.Record) {
		return trail.Events{}, errors.New("the sealed events are not the ones that the record binds")
	}
	return events, nil
}
