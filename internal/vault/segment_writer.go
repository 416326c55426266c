package vault

import (
	"bufio"
	"crypto/sha256"
	"hash"
	"io"
	"path"

	"github.com/parquet-go/parquet-go"

	"trailctl/ingest"
	"trailctl/internal/disk"
	"trailctl/internal/trail"
)

// A segmentWriter writes one segment's three files, a row group for each block.
type segmentWriter struct {
	dir    *disk.Dir
	number int

	rows, events *disk.File
	buffer       *bufio.Writer
	sum          hash.Hash
	parquet      *parquet.GenericWriter[any] // written by column, so it has no row type
	eventBytes   int64

	extent trail.Extent
	index  trail.Index
	block  trail.Block // the one being filled
	calls  []call
	values []parquet.Value
}

func newSegmentWriter(dir *disk.Dir, number int) (*segmentWriter, error) {
	w := &segmentWriter{dir: dir, number: number, sum: sha256.New()}
	var err error
	if w.rows, err = dir.Create(w.file("parquet")); err != nil {
		return nil, err
	}
	if w.events, err = dir.Create(w.file("events")); err != nil {
		w.rows.Abandon()
		return nil, err
	}
	options := []parquet.WriterOption{schema(), parquet.PageBufferSize(1 << 20), parquet.WriteBufferSize(0)}
	for _, c := range columns() {
		if !isNumber(c.node) { // nobody searches a range of hashes, and bounds would swell the footer
			options = append(options, parquet.SkipPageBounds(c.name), parquet.SkipPageStatistics(c.name))
		}
	}
	w.buffer = bufio.NewWriterSize(io.MultiWriter(w.rows, w.sum), 256<<10)
	w.parquet = parquet.NewGenericWriter[any](w.buffer, options...)
	return w, nil
}

func (w *segmentWriter) file(extension string) string {
	return path.Join(stagingDir, segmentFile(w.number, extension))
}

func (w *segmentWriter) add(calls []call, events []byte, size int) error {
	if _, err := w.events.Write(events); err != nil {
		return err
	}
	w.block.Packs = append(w.block.Packs,
		trail.Pack{Calls: len(calls), Size: int64(size), Offset: w.eventBytes, Bytes: int64(len(events)), SHA256: sha256.Sum256(events)})
	w.eventBytes += int64(len(events))
	for i := range calls {
		w.block.Add(&calls[i])
		w.extent.Add(&calls[i])
	}
	if w.calls = append(w.calls, calls...); len(w.calls) < trail.BlockCalls {
		return nil
	}
	return w.finishBlock()
}

func (w *segmentWriter) finishBlock() error {
	for i, c := range columns() {
		w.values = w.values[:0]
		optional := c.node.Optional()
		for j := range w.calls {
			value, defined := c.get(&w.calls[j]), 0
			if optional && !value.IsNull() {
				defined = 1
			}
			w.values = append(w.values, value.Level(0, defined, i))
		}
		if _, err := w.parquet.ColumnWriters()[i].WriteRowValues(w.values); err != nil {
			return err
		}
	}
	w.block.Root, w.block.Digest = trail.TreeOf(w.calls).Root(), digest(w.calls)
	w.index.Blocks = append(w.index.Blocks, w.block)
	w.block, w.calls = trail.Block{}, w.calls[:0]
	return w.parquet.Flush()
}

// finish makes the files durable, and returns the manifest's entry for them.
func (w *segmentWriter) finish() (trail.Segment, error) {
	defer w.abandon()
	steps := []func() error{w.parquet.Close, w.buffer.Flush, w.rows.Finish, w.events.Finish}
	if len(w.calls) > 0 {
		steps = append([]func() error{w.finishBlock}, steps...)
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return trail.Segment{}, err
		}
	}
	index, err := encode(w.index)
	if err != nil {
		return trail.Segment{}, err
	}
	w.extent.Root = w.index.Tree().Root()
	segment := trail.Segment{Extent: w.extent, SHA256: ingest.Hash(w.sum.Sum(nil)), IndexSHA256: sha256.Sum256(index)}
	return segment, w.dir.WriteFile(w.file("index.json"), index)
}

func (w *segmentWriter) abandon() {
	w.rows.Abandon()
	w.events.Abandon()
}
