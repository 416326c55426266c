package reconcile

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"trailctl/ingest"
	"trailctl/internal/trail"
	"trailctl/seal"
)

// MaxReceiptBytes is the limit on one line of receipts.
const MaxReceiptBytes = 192 << 20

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
	source := &receiptSource{sum: sha256.New(), from: opts.Receipts, progress: opts.Progress}
	var covered trail.Span
	seen := map[*provenCheckpoint]bool{}
	err = inOrder(ctx, source.chunks, v.judgeChunk, func(_ chunk, claims []claim) error {
		for i := range claims {
			c := &claims[i]
			if c.checkpoint != nil {
				seen[c.checkpoint] = true
			}
			if c.Verdict == Intact {
				covered.Add(c.Record.Time)
			}
			if err := t.add(c.Finding); err != nil {
				return err
			}
		}
		return nil
	})
	if errors.Is(source.err, bufio.ErrTooLong) {
		source.err = fmt.Errorf("line %d is longer than the limit of %d MiB", source.lines+1, MaxReceiptBytes>>20)
	}
	if err == nil && source.err != nil {
		err = fmt.Errorf("%s: %w", opts.Name, source.err)
	}
	if err != nil {
		return Summary{}, err
	}
	t.Inputs = []Input{{opts.Name, source.bytes, ingest.Hash(source.sum.Sum(nil)), "receipts", t.Totals.Sum(), 0}}
	t.Covered = spanOf(covered)
	stateCheckpoints(t, seen)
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

// A chunk is consecutive lines of receipts.
type chunk []receiptLine

type receiptLine struct {
	number int64
	text   []byte
}

// A receiptSource splits a file into chunks, and hashes it as it goes.
type receiptSource struct {
	from         io.Reader
	sum          hash.Hash
	progress     func(int64)
	bytes, lines int64
	err          error
}

func (s *receiptSource) Read(p []byte) (int, error) {
	n, err := s.from.Read(p)
	s.sum.Write(p[:n])
	if s.bytes += int64(n); s.progress != nil {
		s.progress(s.bytes)
	}
	return n, err
}

func (s *receiptSource) chunks(yield func(chunk) bool) {
	const chunkLines, chunkBytes = 512, 2 << 20
	scanner := bufio.NewScanner(transform.NewReader(bufio.NewReaderSize(s, 256<<10), unicode.BOMOverride(transform.Nop)))
	scanner.Buffer(make([]byte, 1<<20), MaxReceiptBytes)
	var lines chunk
	size := 0
	for scanner.Scan() {
		s.lines++
		if text := bytes.TrimSpace(scanner.Bytes()); len(text) > 0 {
			lines, size = append(lines, receiptLine{s.lines, bytes.Clone(text)}), size+len(text)
		}
		if len(lines) == chunkLines || size >= chunkBytes {
			if !yield(lines) {
				return
			}
			lines, size = nil, 0
		}
	}
	if s.err = scanner.Err(); s.err == nil {
		yield(lines)
	}
}
