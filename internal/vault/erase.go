package vault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"

	"trailctl/internal/trail"
)

// PacksFile lies in an erase order's folder until it is carried out. It has the replacement packs, in the order of the targets.
const PacksFile = "packs.pending"

// CarryOutErasures destroys on disk what the erase orders name. Readers apply an order
// as soon as it is in the trail, so this can be interrupted and repeated.
func (v *Folder) CarryOutErasures(ctx context.Context) error {
	for _, order := range v.Orders(trail.Erase) {
		pending := path.Join(runDir(order.Number), PacksFile)
		if _, err := v.dir.Lstat(pending); err != nil {
			continue
		}
		err := v.Fold(ctx) // an interrupted fold can leave a second copy of a run in the journal
		if err == nil {
			err = v.carryOut(ctx, order, pending)
		}
		if err != nil {
			return fmt.Errorf("the erase order in checkpoint %d is not yet carried out: %w", order.Number, err)
		}
	}
	return nil
}

// A patch replaces the bytes of one pack in a file of sealed events.
type patch struct {
	offset int64
	from   *io.SectionReader
}

// An edit is what an order changes in one file of rows, and in the sealed events that go with it.
type edit struct {
	folder  runFolder
	rows    string // the path of the Parquet file
	blocks  []*Block
	patches map[string][]patch // by the name of the file, or of the archive's member
}

func (v *Folder) carryOut(ctx context.Context, order *Run, pending string) error {
	unlock, err := v.lockCopying(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	packs, _, err := v.dir.Read(pending)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // another process has done it
	} else if err != nil {
		return err
	}
	defer packs.Close()
	edits, err := v.planEdits(order, packs)
	if err != nil {
		return err
	}
	for _, e := range edits {
		if err := ctx.Err(); err != nil {
			return err
		}
		if e.folder.Last <= v.Pruned {
			continue
		}
		if err := cmp.Or(v.rewriteRows(e), v.rewriteEvents(e)); err != nil {
			return err
		}
	}
	// Unfinished runs and copies are no evidence, and may hold the erased entries too.
	if err := cmp.Or(v.dir.Remove(asideDir), v.dir.Remove(copyingDir), v.dir.Sync(".")); err != nil {
		return err
	}
	return v.dir.Remove(pending)
}

// planEdits groups an order's targets by their file of rows. Packs is the order's PacksFile.
func (v *Folder) planEdits(order *Run, packs io.ReaderAt) (edits []*edit, err error) {
	var offset int64
	err = EachTarget(order, func(erasure trail.Erasure) error {
		b, err := v.BlockAt(erasure)
		if err != nil {
			return err
		}
		folder := v.onDisk.folderOf(erasure.Run)
		rows, err := v.onDisk.rowsFile(folder, b.Segment)
		if err != nil {
			return err
		}
		at := slices.IndexFunc(edits, func(e *edit) bool { return e.rows == rows })
		if at < 0 {
			at = len(edits)
			edits = append(edits, &edit{folder: folder, rows: rows, patches: map[string][]patch{}})
		}
		e := edits[at]
		e.blocks = append(e.blocks, b)
		name := b.Segment.file("events")
		if folder.isShared() {
			name = memberName(erasure.Run, name)
		}
		for _, replacement := range erasure.Packs {
			size := b.Packs[replacement.Number].Bytes
			e.patches[name] = append(e.patches[name], patch{b.packOffset(replacement.Number), io.NewSectionReader(packs, offset, size)})
			offset += size
		}
		return nil
	})
	return edits, err
}

// rewriteRows writes a Parquet file anew, a row group at a time, so that no page, dictionary or statistic keeps an erased value.
func (v *Folder) rewriteRows(e *edit) error {
	type place struct{ run, seq int64 }
	format, kind := e.blocks[0].Run().Format(), e.blocks[0].Segment.Kind
	erased := map[place]trail.Remains{}
	for _, b := range e.blocks {
		erasures, err := b.Erasures()
		if err != nil {
			return err
		}
		for _, erasure := range erasures {
			for _, remains := range erasure.Entries {
				erased[place{int64(erasure.Run), remains.Seq}] = remains
			}
		}
	}
	v.onDisk.files.close() // a file that an earlier order replaced may be open still
	return v.replace(e.rows, func(to io.Writer) (err error) {
		file, err := v.onDisk.files.open(v.dir, e.rows)
		if err != nil {
			return err
		}
		defer v.onDisk.files.close() // Windows may not replace a file that is open
		defer file.release()
		defer recoverAs(&err)
		w := newRowsWriter(to, format, kind)
		places, err := findColumns(file.Schema(), w.columns)
		for group := 0; err == nil && group < len(file.RowGroups()); group++ {
			var rows []entry
			rows, err = file.decode(group, w.columns, places, new(segmentLimits.GroupBytes))
			for i := range rows {
				run := cmp.Or(rows[i].Run, int64(e.folder.First)) // format 1 has no column for the run
				if remains, found := erased[place{run, rows[i].Seq}]; found {
					rows[i] = remains.Entry(int(run), kind)
				}
			}
			err = cmp.Or(err, w.add(rows), w.endGroup())
		}
		return cmp.Or(err, w.close())
	})
}

func (v *Folder) rewriteEvents(e *edit) error {
	if e.folder.isShared() {
		return v.rewriteArchive(e.folder, func(name string, from *io.SectionReader) io.Reader { return patched(from, e.patches[name]) })
	}
	for name, patches := range e.patches {
		err := v.replace(path.Join(e.folder.path, name), func(to io.Writer) error {
			file, size, err := v.dir.Read(path.Join(e.folder.path, name))
			if err == nil {
				defer file.Close()
				_, err = io.Copy(to, patched(io.NewSectionReader(file, 0, size), patches))
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func patched(file *io.SectionReader, patches []patch) io.Reader {
	var pieces []io.Reader
	var at int64
	for _, p := range patches {
		pieces = append(pieces, io.NewSectionReader(file, at, p.offset-at), io.NewSectionReader(p.from, 0, p.from.Size()))
		at = p.offset + p.from.Size()
	}
	return io.MultiReader(append(pieces, io.NewSectionReader(file, at, file.Size()-at))...)
}
