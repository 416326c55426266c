package vault

import (
	"crypto/sha256"
	"path"

	"trailctl/internal/disk"
	"trailctl/internal/event"
	"trailctl/internal/trail"
)

// A segmentWriter writes one segment's three files, a row group for each block.
type segmentWriter struct {
	dir    *disk.Dir
	kind   event.Kind
	number int

	file, events *disk.File
	rows         *rowsWriter

	segment trail.Segment
	index   trail.Index
	block   trail.Block // the one being filled
	leaves  []event.Hash
}

func newSegmentWriter(dir *disk.Dir, kind event.Kind, number int) (*segmentWriter, error) {
	w := &segmentWriter{dir: dir, kind: kind, number: number}
	var err error
	if w.file, err = dir.Create(w.path("parquet")); err != nil {
		return nil, err
	}
	if w.events, err = dir.Create(w.path("events")); err != nil {
		w.file.Abandon()
		return nil, err
	}
	w.rows = newRowsWriter(w.file, trail.Format, kind)
	return w, nil
}

func (w *segmentWriter) path(extension string) string {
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
	if err := w.rows.add(entries); err != nil || len(w.leaves) < trail.BlockEntries {
		return err
	}
	return w.finishBlock()
}

func (w *segmentWriter) finishBlock() error {
	w.block.Root = trail.NewTree(w.leaves).Root()
	w.index.Blocks = append(w.index.Blocks, w.block)
	w.block, w.leaves = trail.Block{}, w.leaves[:0]
	return w.rows.endGroup()
}

// finish makes the files durable, and returns the manifest's entry for them.
func (w *segmentWriter) finish() (trail.Segment, error) {
	defer w.abandon()
	if len(w.leaves) > 0 {
		if err := w.finishBlock(); err != nil {
			return trail.Segment{}, err
		}
	}
	for _, step := range []func() error{w.rows.close, w.file.Finish, w.events.Finish} {
		if err := step(); err != nil {
			return trail.Segment{}, err
		}
	}
	index, err := encode(w.index)
	if err != nil {
		return trail.Segment{}, err
	}
	w.segment.Root, w.segment.IndexHash = w.index.Tree().Root(), trail.HashFile(trail.Format, index)
	w.segment.OutlineHash = trail.HashOutline(w.index.Outline())
	return w.segment, w.dir.WriteFile(w.path("index.json"), index)
}

func (w *segmentWriter) abandon() {
	w.file.Abandon()
	w.events.Abandon()
}
