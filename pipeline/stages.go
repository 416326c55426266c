package pipeline

import (
	"context"
	"crypto/rand"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"trailctl/commit"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/seal"
)

// eventBytesInFlight bounds memory when events are large, as the queues do when they are small.
const eventBytesInFlight = 32 << 20

// A batch is consecutive calls of one block, on their way through the stages.
type batch struct {
	calls  []trail.Call
	events []byte // plain

	records, packed, pack []byte        // sealed records; compressed events; those sealed
	done                  chan struct{} // closed once it is committed and sealed
}

var batches = sync.Pool{New: func() any { return new(batch) }}

func newBatch() *batch {
	b := batches.Get().(*batch)
	b.calls, b.events, b.done = b.calls[:0], b.events[:0], make(chan struct{})
	return b
}

func (b *batch) weight() int64 { return min(int64(len(b.events)), eventBytesInFlight) }

// runStages reads on one goroutine, commits and seals on one for each core, and writes in order on another.
func runStages(ctx context.Context, r *reader, s sealing, w *vault.RunWriter) error {
	workers := runtime.GOMAXPROCS(0)
	toSeal, toWrite := make(chan *batch, 2*workers+2), make(chan *batch, 2*workers+2)
	memory := semaphore.NewWeighted(eventBytesInFlight)
	group, ctx := errgroup.WithContext(ctx)

	group.Go(func() error {
		defer close(toSeal)
		defer close(toWrite)
		return r.read(ctx, func(b *batch) error {
			if err := memory.Acquire(ctx, b.weight()); err != nil {
				return err
			}
			for _, queue := range []chan *batch{toWrite, toSeal} {
				select {
				case queue <- b:
				case <-ctx.Done():
					return ctx.Err()
				}
			}
			return nil
		})
	})
	for range workers {
		group.Go(func() error {
			for b := range toSeal {
				if err := s.seal(b); err != nil {
					return err
				}
				close(b.done)
			}
			return nil
		})
	}
	group.Go(func() error {
		for b := range toWrite {
			select {
			case <-b.done:
			case <-ctx.Done():
				return ctx.Err()
			}
			if err := w.Add(b.calls, b.pack, len(b.events)); err != nil {
				return err
			}
			memory.Release(b.weight())
			if len(b.calls) < trail.BlockCalls {
				b.records = nil // the writer keeps them until their block is full
			}
			if b.weight() < eventBytesInFlight {
				batches.Put(b)
			}
		}
		return nil
	})
	return group.Wait()
}

// sealing says to whom, and how, a run is sealed.
type sealing struct {
	holder      seal.PublicKey
	callsPerKey int
}

// seal gives each call its randomness, root, sealed record and docHash, and seals the batch's events.
func (s sealing) seal(b *batch) error {
	randomness := make([]byte, len(b.calls)*commit.RandomnessSize)
	rand.Read(randomness)
	for i := range b.calls {
		copy(b.calls[i].Randomness[:], randomness[i*commit.RandomnessSize:])
	}
	roots, records, err := trail.Roots(b.calls)
	if err != nil {
		return err
	}
	size := 0
	for _, record := range records {
		size += len(record.JSON) + seal.Overhead
	}
	b.records = slices.Grow(b.records[:0], size)
	var sealer *seal.Sealer
	for i := range b.calls {
		if i%s.callsPerKey == 0 {
			if sealer, err = seal.NewSealer(s.holder); err != nil {
				return err
			}
		}
		start := len(b.records)
		b.records = sealer.Seal(b.records, records[i].JSON)
		call := &b.calls[i]
		call.Root, call.Sealed = roots[i], b.records[start:]
		call.DocHash = seal.HashDocument(call.Sealed)
	}
	if b.packed, err = trail.Compress(b.packed[:0], b.events); err != nil {
		return err
	}
	b.pack = sealer.Seal(b.pack[:0], b.packed)
	return nil
}
