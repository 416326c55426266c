package vault

import (
	"bufio"
	"crypto/sha256"
	"path"

	"github.com/parquet-go/parquet-go"

	"trailctl/internal/disk"
	"trailctl/internal/event"
	"trailctl/internal/trail"
)

// A segmentWriter writes one segment's three files, a row group for each block.
type segmentWriter struct {
	dir     *disk.Dir
	kind    event.Kind
	number  int
	columns []column

	rows, events *disk.File
	buffer       *bufio.Writer
	parquet      *parquet.GenericWriter[any] // written by column, so it has no row type

	segment trail.Segment
	index   trail.Index
	block   trail.Block // the one being filled
	leaves  []event.Hash
	values  []parquet.Value
}

func newSegmentWriter(dir *disk.Dir, kind event.Kind, number int) (*segmentWriter, error) {
	w := &segmentWriter{dir: dir, kind: kind, number: number, columns: columnsOf(trail.Format, kind)}
	var err error
	if w.rows, err = dir.Create(w.file("parquet")); err != nil {
		return nil, err
	}
	if w.events, err = dir.Create(w.file("events")); err != nil {
		w.rows.Abandon()
		return nil, err
	}
	options := []parquet.WriterOption{schemaOf(kind, w.columns), parquet.PageBufferSize(1 << 20), parquet.WriteBufferSize(0)}
	for _, c := range w.columns {
		if !isNumber(c.node) { // nobody searches a range of hashes, and bounds would swell the footer
			options = append(options, parquet.SkipPageBounds(c.name), parquet.SkipPageStatistics(c.name))
		}
	}
	w.buffer = bufio.NewWriterSize(w.rows, 256<<10)
	w.parquet = parquet.NewGenericWriter[any](w.buffer, options...)
	return w, nil
}

func (w *segmentWriter) file(extension string) string {
	return path.Join(stagingDir, segmentFile(w.kind, w.number, extension))
}

func (w *segmentWriter) add(entries []entry, events []byte, size int) error {
	if _, err := w.events.Write(events); err != nil {
		return err
	}
	w.block.Packs = append(w.block.Packs, trail.Pack{Entries: len(entries), Size: int64(size), Bytes: int64(len(events)), SHA256: sha256.Sum256(events)})
	w.segment.PackBytes += int64(len(events))
	for i := range entries {
		w.block.Add(&entries[i].Entry)
		w.segment.Add(&entries[i].Entry)
		w.leaves = append(w.leaves, entries[i].Leaf)
	}
	if err := w.writeColumns(entries); err != nil || len(w.leaves) < trail.BlockEntries {
		return err
	}
	return w.finishBlock()
}

func (w *segmentWriter) writeColumns(entries []entry) error {
	for i, c := range w.columns {
		w.values = w.values[:0]
		optional := c.node.Optional()
		for j := range entries {
			value, defined := c.get(&entries[j]), 0
			if optional && !value.IsNull() {
				defined = 1
			}
			w.values = append(w.values, value.Level(0, defined, i))
		}
		if _, err := w.parquet.ColumnWriters()[i].WriteRowValues(w.values); err != nil {
			return err
		}
	}
	return nil
}

func (w *segmentWriter) finishBlock() error {
	w.block.Root = trail.NewTree(w.leaves).Root()
	w.index.Blocks = append(w.index.Blocks, w.block)
	w.block, w.leaves = trail.Block{}, w.leaves[:0]
	return w.parquet.Flush()
}

// finish makes the files durable, and returns the manifest's entry for them.
func (w *segmentWriter) finish() (trail.Segment, error) {
	defer w.abandon()
	steps := []func() error{w.parquet.Close, w.buffer.Flush, w.rows.Finish, w.events.Finish}
	if len(w.leaves) > 0 {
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
	w.segment.Root, w.segment.IndexHash = w.index.Tree().Root(), trail.HashFile(trail.Format, index)
	return w.segment, w.dir.WriteFile(w.file("index.json"), index)
}

func (w *segmentWriter) abandon() {
	w.rows.Abandon()
	w.events.Abandon()
}
