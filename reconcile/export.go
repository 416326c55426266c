package reconcile

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"slices"

	"trailctl/ingest"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/seal"
)

// ExportOptions choose the calls that Export writes receipts for.
type ExportOptions struct {
	Vault         string
	Scope         Scope
	Tools, Actors []string // if any, a call must have one of each

	Keys      []seal.PrivateKey // holder keys, to add the original events
	Recipient seal.PublicKey    // seals each receipt to this key

	// Progress, if set, is told how many of the calls to look through are done.
	Progress func(done, total int64)
}

// Exported says what Export wrote.
type Exported struct {
	Trail    string
	Receipts int64
	Unopened int64    // receipts with no events, because none of Keys opens them
	Damage   []string // what could not be exported
}

// Export writes a receipt for each chosen call, as JSON Lines. A receipt shows
// nothing of other calls but their number and the span of earlier runs. Damage
// to one block does not stop the others from being exported.
func Export(ctx context.Context, opts ExportOptions, w io.Writer) (Exported, error) {
	if err := opts.Scope.validate(); err != nil {
		return Exported{}, err
	}
	v, err := vault.Open(opts.Vault)
	if err != nil {
		return Exported{}, err
	}
	defer v.Close()
	runs, err := v.Runs()
	if err != nil {
		return Exported{}, err
	}
	if err := opts.checkKeys(runs); err != nil {
		return Exported{}, err
	}
	result := Exported{Trail: string(v.Settings.Trail)}
	for _, link := range v.Breaks(runs) {
		result.Damage = append(result.Damage, link.Err.Error())
	}
	var total, done int64
	for _, r := range runs {
		for i := range r.Manifest.Segments {
			if segment := &r.Manifest.Segments[i]; opts.Scope.needs(&segment.Extent) {
				total += segment.Calls
			}
		}
	}
	parcels := func(yield func(*parcel) bool) {
		for i := 0; i < len(runs) && opts.parcelsOf(runs[i], yield); i++ {
		}
	}
	err = inOrder(ctx, parcels, func(p *parcel) int64 { return p.eventBytes }, opts.wrap, func(p *parcel, lines []byte) error {
		if vault.Unavailable(p.damage) {
			return p.damage
		} else if p.damage != nil && !slices.Contains(result.Damage, p.damage.Error()) {
			result.Damage = append(result.Damage, p.damage.Error())
		}
		result.Receipts, result.Unopened = result.Receipts+int64(len(p.calls)), result.Unopened+p.unopened
		if done += p.passed; opts.Progress != nil {
			opts.Progress(done, total)
		}
		_, err := w.Write(lines)
		return err
	})
	return result, err
}

func (o *ExportOptions) checkKeys(runs []*vault.Run) error {
	opens := func(r *vault.Run) bool { return r.OpensWith(o.Keys) }
	if len(o.Keys) > 0 && len(runs) > 0 && !slices.ContainsFunc(runs, opens) {
		return fmt.Errorf("no --key opens any run of %s; trailctl status shows its holder's public key", o.Vault)
	}
	return nil
}

// A parcel is the chosen calls of one pack of events, and what proves them.
type parcel struct {
	calls      []trail.Call
	segment    *vault.Segment
	block      int
	tree       trail.Tree    // of the block
	above      []ingest.Hash // the path from the block to the run's root
	checkpoint []byte

	eventBytes int64 // that will be opened
	passed     int64 // calls looked through
	unopened   int64
	damage     error
}

func (o *ExportOptions) parcelsOf(r *vault.Run, yield func(*parcel) bool) bool {
	checkpoint, err := json.Marshal(r.Checkpoint)
	if err = errors.Join(r.Fault, err); err != nil {
		return yield(&parcel{damage: err})
	}
	tree := r.Manifest.Tree()
	for i := range r.Manifest.Segments {
		if !o.Scope.needs(&r.Manifest.Segments[i].Extent) {
			continue
		}
		segment, err := r.OpenSegment(i)
		if err != nil && !yield(&parcel{damage: err}) ||
			err == nil && !o.parcelsIn(parcel{segment: segment, above: tree.Prove(i), checkpoint: checkpoint}, yield) {
			return false
		}
	}
	return true
}

func (o *ExportOptions) parcelsIn(shared parcel, yield func(*parcel) bool) bool {
	segment := shared.segment
	defer segment.Close()
	tree := segment.Index.Tree()
	for i, block := range segment.Index.Blocks {
		p := shared
		p.block, p.passed = i, block.Calls
		var calls []trail.Call
		if o.Scope.needs(&block.Extent) {
			calls, p.damage = segment.Block(i)
		}
		if !slices.ContainsFunc(calls, o.chooses) {
			if !yield(&p) {
				return false
			}
			continue
		}
		p.tree, p.above = trail.TreeOf(calls), append(tree.Prove(i), shared.above...)
		for _, pack := range block.Packs {
			part := p
			if part.passed = int64(pack.Calls); len(o.Keys) > 0 {
				part.eventBytes = pack.Size
			}
			part.calls = slices.DeleteFunc(calls[:pack.Calls:pack.Calls], func(c trail.Call) bool { return !o.chooses(c) })
			if calls = calls[pack.Calls:]; !yield(&part) {
				return false
			}
		}
	}
	return true
}

func (o *ExportOptions) chooses(c trail.Call) bool {
	return o.Scope.has(c.Record.Time, c.Record.Server) &&
		(len(o.Tools) == 0 || slices.Contains(o.Tools, c.Record.Tool)) &&
		(len(o.Actors) == 0 || slices.Contains(o.Actors, c.Record.Actor))
}

// wrap writes a parcel's receipts.
func (o *ExportOptions) wrap(_ context.Context, p *parcel) (lines []byte, err error) {
	if len(p.calls) == 0 {
		return nil, nil
	}
	var sealer *seal.Sealer
	if !o.Recipient.IsZero() {
		if sealer, err = seal.NewSealer(o.Recipient); err != nil {
			return nil, err
		}
	}
	reader := p.segment.Events(p.block, seal.NewOpener(o.Keys...))
	for i := range p.calls {
		receipt := p.receipt(&p.calls[i])
		if len(o.Keys) > 0 {
			events, err := reader.Of(&p.calls[i])
			if errors.Is(err, seal.ErrWrongKey) {
				p.unopened++
			} else if err != nil {
				p.damage = err
			}
			receipt.Events = events.Texts()
		}
		line, err := json.Marshal(&receipt)
		if err == nil && sealer != nil {
			line, err = json.Marshal(&trail.Receipt{Sealed: sealer.Seal(nil, line)})
		}
		if err != nil {
			return nil, err
		}
		if i == 0 {
			lines = make([]byte, 0, min(len(line), 4096)*len(p.calls)*9/8)
		}
		lines = append(append(lines, line...), '\n')
	}
	return lines, nil
}

func (p *parcel) receipt(c *trail.Call) trail.Receipt {
	return trail.Receipt{
		DocHash: c.DocHash, CID: seal.CID(c.Sealed), Root: &c.Root, Randomness: c.Randomness[:],
		Record: c.Record.AppendJSON(nil), Ciphertext: c.Sealed,
		Proof: &trail.Proof{
			Index:      c.Seq,
			Path:       append(p.tree.Prove(int(c.Seq%trail.BlockCalls)), p.above...),
			Checkpoint: p.checkpoint,
		},
	}
}
