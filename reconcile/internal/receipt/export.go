package receipt

import (
	"context"
	"encoding/json/v2"
	"errors"
	"io"
	"slices"

	"trailctl/internal/event"
	"trailctl/internal/parallel"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/seal"
)

// An Export says which entries to write receipts for, and what they show.
type Export struct {
	Needs   func(*trail.Extent) bool
	Chooses func(*event.Entry) bool

	// Shown is what a receipt shows. If it is not zero, no receipt that would show more is written.
	Shown     Fields
	Keys      *vault.Keyring // add the original events, and so show all
	Recipient seal.PublicKey

	Progress func(done, total int64)
}

// Exported says what an Export wrote.
type Exported struct {
	Receipts int64
	Unopened int64    // receipts with no events, because none of the keys opens them
	Format1  int64    // calls in format 1, whose receipts show all, though less was wanted
	Damage   []string // what could not be exported
}

// A parcel is the chosen entries of one pack of events, and what proves them.
type parcel struct {
	entries    []trail.Entry
	block      *vault.Block
	tree       trail.Tree   // of the block
	above      []event.Hash // the path from the block to the root of its list
	checkpoint []byte

	passed            int64 // entries looked through
	unopened, format1 int64
	damage            error
}

// Write writes the receipts as JSON Lines. Damage to one block does not stop the others.
func (x *Export) Write(ctx context.Context, v *vault.Vault, w io.Writer) (result Exported, err error) {
	if err := v.Load(func(t *trail.Totals) bool { return t.Last > v.Pruned && x.Needs(t.Extent()) }); err != nil {
		return result, err
	}
	for _, link := range v.Breaks() {
		result.Damage = append(result.Damage, link.Err.Error())
	}
	var segments []*vault.Segment
	var total, done int64
	for _, r := range v.Runs() {
		if r.Fault != nil {
			result.Damage = append(result.Damage, r.Fault.Error())
		}
		for _, s := range r.Segments() {
			if x.Needs(&s.Extent) && (s.Kind != event.Other || !x.Keys.IsEmpty()) {
				segments, total = append(segments, s), total+s.Entries
			}
		}
	}
	produce := func(_ context.Context, submit func(*parcel, int64) error) error {
		for _, s := range segments {
			if err := x.submitSegment(s, submit); err != nil {
				return err
			}
		}
		return nil
	}
	err = parallel.Map(ctx, produce, x.wrap, func(p *parcel, lines []byte) error {
		if vault.Unavailable(p.damage) {
			return p.damage
		} else if p.damage != nil && !slices.Contains(result.Damage, p.damage.Error()) {
			result.Damage = append(result.Damage, p.damage.Error())
		}
		result.Receipts, result.Unopened, result.Format1 = result.Receipts+int64(len(p.entries)), result.Unopened+p.unopened, result.Format1+p.format1
		if done += p.passed; x.Progress != nil {
			x.Progress(done, total)
		}
		_, err := w.Write(lines)
		return err
	})
	return result, err
}

// chooses leaves out other events, but for the responses to calls, which a recovered log needs.
func (x *Export) chooses(e *trail.Entry) bool {
	return !e.Erased && (e.Kind != event.Other || e.Role == event.LoneResponse) && x.Chooses(&e.Entry)
}

func (x *Export) submitSegment(s *vault.Segment, submit func(*parcel, int64) error) error {
	checkpoint, err := json.Marshal(s.Run.Checkpoint)
	if err != nil {
		return err
	}
	blocks, err := s.Blocks()
	if err != nil {
		return submit(&parcel{damage: err}, 0)
	}
	for _, b := range blocks {
		p := parcel{block: b, checkpoint: checkpoint, passed: b.Entries}
		var entries []trail.Entry
		if x.Needs(&b.Extent) {
			entries, p.damage = b.ReadSealed()
		}
		if err := x.submitPacks(p, entries, submit); err != nil {
			return err
		}
	}
	return nil
}

func (x *Export) submitPacks(block parcel, entries []trail.Entry, submit func(*parcel, int64) error) error {
	if len(entries) == 0 {
		return submit(&block, 0)
	}
	block.tree, block.above = trail.TreeOf(entries), block.block.Path()
	for _, pack := range block.block.Packs {
		p, size := block, int64(0)
		p.passed = int64(pack.Entries)
		p.entries = slices.DeleteFunc(entries[:pack.Entries:pack.Entries], func(e trail.Entry) bool { return !x.chooses(&e) })
		if p.block.Run().Checkpoint.Statement.IsFormat1() && x.shown()&All != All {
			if p.format1 = int64(len(p.entries)); x.Shown != 0 {
				p.entries = nil
			}
		}
		if entries = entries[pack.Entries:]; !x.Keys.IsEmpty() {
			size = pack.Size
		}
		if err := submit(&p, size); err != nil {
			return err
		}
	}
	return nil
}

func (x *Export) shown() Fields {
	switch {
	case !x.Keys.IsEmpty():
		return x.Shown | All
	case x.Shown == 0:
		return Default
	}
	return x.Shown
}

// wrap writes a parcel's receipts.
func (x *Export) wrap(_ context.Context, p *parcel) (lines []byte, err error) {
	if len(p.entries) == 0 {
		return nil, nil
	}
	var sealer *seal.Sealer
	if !x.Recipient.IsZero() {
		if sealer, err = seal.NewSealer(x.Recipient); err != nil {
			return nil, err
		}
	}
	reader, statement, shown := p.block.Events(x.Keys), &p.block.Run().Checkpoint.Statement, x.shown()
	if statement.IsFormat1() {
		shown = All
	}
	for i := range p.entries {
		e := &p.entries[i]
		receipt := of(e, statement, shown)
		receipt.Proof = &trail.Proof{Index: e.Seq, Path: append(p.tree.Prove(int(e.Seq%trail.BlockEntries)), p.above...), Checkpoint: p.checkpoint}
		if !x.Keys.IsEmpty() {
			events, err := reader.Of(e)
			if errors.Is(err, seal.ErrWrongKey) {
				p.unopened++
			} else if err != nil {
				p.damage = err
			}
			receipt.Events = events.Texts()
		}
		line, err := json.Marshal(&receipt, json.Deterministic(true))
		if err == nil && sealer != nil {
			line, err = json.Marshal(&trail.Receipt{Sealed: sealer.Seal(nil, line)})
		}
		if err != nil {
			return nil, err
		}
		if i == 0 {
			lines = make([]byte, 0, min(len(line), 4096)*len(p.entries)*9/8)
		}
		lines = append(append(lines, line...), '\n')
	}
	return lines, nil
}
