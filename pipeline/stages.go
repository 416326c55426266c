package pipeline

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"sync"

	"trailctl/commit"
	"trailctl/internal/event"
	"trailctl/internal/parallel"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/seal"
)

// A batch is consecutive entries of one block, on their way through the stages.
type batch struct {
	entries []trail.Entry
	events  []byte // plain

	records    []byte // sealed
	compressed []byte // the events
	pack       []byte // the events, compressed and sealed
}

var batches = sync.Pool{New: func() any { return new(batch) }}

// runStages reads on one goroutine, commits and seals on one for each core, and writes in order on another.
func runStages(ctx context.Context, r *reader, read func(context.Context, *reader) error, s sealing, w *vault.RunWriter) error {
	return parallel.Map(ctx,
		func(ctx context.Context, submit func(*batch, int64) error) error {
			r.batcher = &batcher{submit: submit, subject: r.vault.Subject, subjects: map[string]string{}}
			if err := read(ctx, r); err != nil {
				return err
			}
			return r.finish()
		},
		func(_ context.Context, b *batch) (struct{}, error) { return struct{}{}, s.seal(b) },
		func(b *batch, _ struct{}) error {
			err := w.Add(b.entries, b.pack, len(b.events))
			if len(b.events) <= 4*trail.PackBytes {
				clear(b.entries)
				b.entries, b.events = b.entries[:0], b.events[:0]
				batches.Put(b)
			}
			return err
		})
}

// A batcher gathers new entries into batches, one kind to a batch.
type batcher struct {
	submit  func(*batch, int64) error
	open    [event.Kinds]*batch
	counts  [event.Kinds]int64
	scratch []byte

	subject  func(actor string) string
	subjects map[string]string // a pseudonym costs more than the rest of a leaf
}

// add numbers an entry and copies it into its batch. It returns the copy, which is valid until sendIfFull.
func (p *batcher) add(e *trail.Entry) *trail.Entry {
	if p.open[e.Kind] == nil {
		p.open[e.Kind] = batches.Get().(*batch)
	}
	b := p.open[e.Kind]
	e.Seq, e.Subject = p.counts[e.Kind], p.subjectOf(e.Record.Actor)
	p.counts[e.Kind]++
	p.scratch = e.Pack(p.scratch[:0])
	b.entries, b.events = append(b.entries, *e), trail.EventsOf(&e.Entry).Append(b.events)
	return &b.entries[len(b.entries)-1]
}

func (p *batcher) subjectOf(actor string) string {
	const maxSubjects = 1 << 16
	subject, known := p.subjects[actor]
	if !known {
		if len(p.subjects) == maxSubjects {
			clear(p.subjects)
		}
		actor = strings.Clone(actor)
		subject = p.subject(actor)
		p.subjects[actor] = subject
	}
	return subject
}

func (p *batcher) sendIfFull(kind event.Kind) error {
	b := p.open[kind]
	last := &b.entries[len(b.entries)-1]
	last.Request.Raw, last.Response.Raw = nil, nil // or they would keep the input around them in memory
	if p.counts[kind]%trail.BlockEntries != 0 && len(b.events) < trail.PackBytes {
		return nil
	}
	return p.send(kind)
}

func (p *batcher) send(kind event.Kind) error {
	b := p.open[kind]
	p.open[kind] = nil
	if b == nil {
		return nil
	}
	return p.submit(b, int64(len(b.events)))
}

func (p *batcher) flush() error {
	for kind := range event.Kind(event.Kinds) {
		if err := p.send(kind); err != nil {
			return err
		}
	}
	return nil
}

// sealing says to whom, and how, a run is sealed.
type sealing struct {
	holder, dataKey seal.PublicKey
	callsPerKey     int
}

// seal gives each entry its randomness and leaf, and seals the batch's events.
func (s sealing) seal(b *batch) error {
	randomness := make([]byte, len(b.entries)*commit.RandomnessSize)
	rand.Read(randomness)
	for i := range b.entries {
		copy(b.entries[i].Randomness[:], randomness[i*commit.RandomnessSize:])
	}
	if b.entries[0].Kind != event.Other {
		if err := s.sealRecords(b); err != nil {
			return err
		}
	}
	for i := range b.entries {
		b.entries[i].Leaf = b.entries[i].ComputeLeaf(trail.Format)
	}
	sealer, err := seal.NewSealer(s.dataKey)
	if err != nil {
		return err
	}
	if b.compressed, err = trail.Compress(b.compressed[:0], b.events); err != nil {
		return err
	}
	b.pack = sealer.Seal(b.pack[:0], b.compressed)
	return nil
}

// sealRecords gives each call its root, sealed record and docHash.
func (s sealing) sealRecords(b *batch) error {
	roots, records, err := trail.Roots(b.entries)
	if err != nil {
		return err
	}
	size := 0
	for _, record := range records {
		size += len(record.JSON) + seal.Overhead
	}
	b.records = slices.Grow(b.records[:0], size)
	var sealer *seal.Sealer
	for i := range b.entries {
		if i%s.callsPerKey == 0 {
			if sealer, err = seal.NewSealer(s.holder); err != nil {
				return err
			}
		}
		start := len(b.records)
		b.records = sealer.Seal(b.records, records[i].JSON)
		call := &b.entries[i]
		call.Root, call.Sealed = roots[i], b.records[start:]
		call.DocHash = seal.HashDocument(call.Sealed)
	}
	return nil
}
