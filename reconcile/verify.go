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

	"trailctl/internal/event"
	"trailctl/internal/lines"
	"trailctl/internal/parallel"
	"trailctl/reconcile/internal/audit"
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
	view *audit.RegistryView

	mu          sync.Mutex
	checkpoints map[string]func() (*provenCheckpoint, error) // by their text
}

// Verify checks receipts against the registry, and calls emit with each
// finding, in order. It takes what Export writes, complete or not, and also the lines that users
// of Lemma's SDK keep: {docHash, randomness, record}, or ciphertext for record.
func Verify(ctx context.Context, opts VerifyOptions, emit func(Finding) error) (Summary, error) {
	view, err := opts.Trust.view()
	if err != nil {
		return Summary{}, err
	}
	v := &verifier{VerifyOptions: opts, view: view, checkpoints: map[string]func() (*provenCheckpoint, error){}}
	// An ID here is made only from a leaf, which hides its entry, so any key will do.
	t := newTally(view, sha256.Sum256(nil), opts.All, emit)
	source := &hashingReader{from: opts.Receipts, sum: sha256.New()}
	produce := func(ctx context.Context, submit func([]lines.Line, int64) error) error {
		for batch, err := range lines.Batches(ctx, source, MaxReceiptBytes) {
			if err != nil {
				return fmt.Errorf("%s: %w", opts.Name, err)
			}
			if err := submit(batch, int64(len(batch[0].Text))); err != nil { // only the first can be longer than one read
				return err
			}
		}
		return nil
	}
	var covered event.Span
	var proof proofCheck
	var receipts, repeated int64
	intact, seen := map[[12]byte]struct{}{}, map[*provenCheckpoint]bool{}
	err = parallel.Map(ctx, produce, v.judgeBatch, func(_ []lines.Line, judged []receiptLine) error {
		if opts.Progress != nil {
			opts.Progress(source.bytes.Load())
		}
		for i := range judged {
			c := &judged[i]
			proof.add(c)
			if c.receipt.Step != nil {
				continue
			}
			receipts++
			if c.checkpoint != nil {
				seen[c.checkpoint] = true
			}
			if _, again := intact[[12]byte(c.leaf[:])]; again && c.Verdict == Intact {
				repeated++
				c.addNote("an earlier receipt is for the same call")
			} else if c.Verdict == Intact {
				intact[[12]byte(c.leaf[:])] = struct{}{}
			}
			if c.Verdict == Intact && audit.Precedes(c.Record.Time, c.RegisteredAt) {
				covered.Add(c.Record.Time)
			}
			c.identify(c.leaf, nil)
			if len(opts.Keys) == 0 {
				c.hideHashes()
			}
			if err := t.add(c.Finding); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return Summary{}, err
	}
	t.Subject, t.Covered = Receipts, spanOf(covered)
	t.Inputs = []Input{{Name: opts.Name, Bytes: source.bytes.Load(), SHA256: event.Hash(source.sum.Sum(nil)), Format: "receipts", Calls: receipts}}
	stateCheckpoints(t, seen)
	if repeated > 0 {
		t.notef("%d of the intact receipts repeat an earlier one, so they stand for %d calls.", repeated, len(intact))
	}
	if proof.isAbsent() {
		summary := t.conclude()
		if summary.Result == Clean {
			summary.Proves = "these calls were registered as they are shown, but not that no other call was."
		}
		return summary, ctx.Err()
	}
	return v.concludeProof(ctx, t, &proof)
}

func stateCheckpoints(t *tally, seen map[*provenCheckpoint]bool) {
	trails, counted := map[string]bool{}, map[seal.DocHash]bool{}
	for c := range seen {
		trails[string(c.Statement.Trail)] = true
		if !counted[c.Entry.DocHash] && (c.Later || c.Vouches()) {
			counted[c.Entry.DocHash] = true
			t.countCheckpoint(&c.Registration)
		}
	}
	t.Trail = strings.Join(slices.Sorted(maps.Keys(trails)), ", ")
}

// A hashingReader hashes and counts what is read through it.
type hashingReader struct {
	from  io.Reader
	sum   hash.Hash
	bytes atomic.Int64
}

func (m *hashingReader) Read(p []byte) (int, error) {
	n, err := m.from.Read(p)
	m.sum.Write(p[:n])
	m.bytes.Add(int64(n))
	return n, err
}
