package reconcile

import (
	"context"
	"crypto/sha256"
	"fmt"
	"hash"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"trailctl/ingest"
	"trailctl/internal/lines"
	"trailctl/internal/repeats"
	"trailctl/internal/trail"
	"trailctl/seal"
)

// MaxReceiptBytes is the limit on one line of receipts.
const MaxReceiptBytes = 240 << 20

// VerifyOptions say what Verify checks.
type VerifyOptions struct {
	Receipts io.Reader // JSON Lines
	Name     string    // of the receipts, for findings and errors

	Trust Trust
	Keys  []seal.PrivateKey // open sealed receipts, and sealed records
	All   bool              // emit intact calls too

	// Progress, if set, is told how many bytes of receipts have been read.
	Progress func(done int64)
}

// A verifier is one Verify.
type verifier struct {
	VerifyOptions
	witness *witness

	mu          sync.Mutex
	checkpoints map[string]func() (*provenCheckpoint, error) // by their text
}

// Verify checks receipts against the registry, and calls emit with each
// finding, in order. It takes what Export writes, and also the lines that users
// of Lemma's SDK keep: {docHash, randomness, record}, or ciphertext for record.
func Verify(ctx context.Context, opts VerifyOptions, emit func(Finding) error) (Summary, error) {
	w, err := newWitness(opts.Trust)
	if err != nil {
		return Summary{}, err
	}
	v := &verifier{VerifyOptions: opts, witness: w, checkpoints: map[string]func() (*provenCheckpoint, error){}}
	t := newTally(Receipts, w, opts.All, emit)
	source := &meter{from: opts.Receipts, sum: sha256.New()}
	var readErr error
	batches := func(yield func([]lines.Line) bool) {
		for batch, err := range lines.Batches(ctx, source, MaxReceiptBytes) {
			if readErr = err; err != nil || !yield(batch) {
				return
			}
		}
	}
	size := func(batch []lines.Line) int64 { return int64(len(batch[0].Text)) } // only the first can be longer than one read
	var covered trail.Span
	intact, repeated := map[repeats.Fingerprint]struct{}{}, 0
	seen := map[*provenCheckpoint]bool{}
	err = inOrder(ctx, batches, size, v.judgeBatch, func(_ []lines.Line, claims []claim) error {
		if opts.Progress != nil {
			opts.Progress(source.bytes.Load())
		}
		for i := range claims {
			c := &claims[i]
			if c.checkpoint != nil {
				seen[c.checkpoint] = true
			}
			if c.Verdict == Intact {
				key := repeats.FingerprintOf(c.receipt.DocHash)
				if _, again := intact[key]; again {
					repeated++
					c.addNote("an earlier receipt is for the same call")
				}
				intact[key] = struct{}{}
				covered.Join(upTo(trail.Span{From: c.Record.Time, To: c.Record.Time}, c.RegisteredAt))
			}
			if err := t.add(c.Finding); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil && readErr != nil {
		err = fmt.Errorf("%s: %w", opts.Name, readErr)
	}
	if err != nil {
		return Summary{}, err
	}
	t.Inputs = []Input{{opts.Name, source.bytes.Load(), ingest.Hash(source.sum.Sum(nil)), "receipts", t.Totals.Sum(), 0}}
	t.Covered = spanOf(covered)
	stateCheckpoints(t, seen)
	if repeated > 0 {
		t.notef("%d of the intact receipts repeat an earlier one, so they stand for %d calls.", repeated, len(intact))
	}
	t.notef("Receipts show that these calls were registered. They cannot show that no other call was.")
	return t.conclude(), ctx.Err()
}

func stateCheckpoints(t *tally, seen map[*provenCheckpoint]bool) {
	trails, counted := map[string]bool{}, map[seal.DocHash]bool{}
	for c := range seen {
		trails[string(c.Statement.Trail)] = true
		switch {
		case counted[c.entry.DocHash]:
		case c.disregarded:
			t.Disregarded, counted[c.entry.DocHash] = t.Disregarded+1, true
		case c.vouched():
			t.vouch(&c.standing)
			counted[c.entry.DocHash] = true
		}
	}
	t.Trail = strings.Join(slices.Sorted(maps.Keys(trails)), ", ")
}

// A meter hashes and counts what is read through it.
type meter struct {
	from  io.Reader
	sum   hash.Hash
	bytes atomic.Int64
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.from.Read(p)
	m.sum.Write(p[:n])
	m.bytes.Add(int64(n))
	return n, err
}
