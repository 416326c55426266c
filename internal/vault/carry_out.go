package vault

import (
	"archive/zip"
	"bufio"
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"

	"trailctl/internal/event"
	"trailctl/internal/trail"
)

// This file destroys what orders say is to be destroyed. Readers apply an order as
// soon as it is in the trail, so every step here can be cut off and taken again.

// PacksFile lies in an erase order's folder until it is carried out. It has the replacement packs, in the order of the targets.
const PacksFile = "packs.pending"

// CarryOutErasures finishes every erase order that is not finished.
func (v *Folder) CarryOutErasures(ctx context.Context) error {
	for _, order := range v.Orders(trail.Erase) {
		pending := path.Join(runDir(order.Number), PacksFile)
		if _, err := v.dir.Lstat(pending); err != nil {
			continue
		}
		err := v.Fold(ctx) // which removes what a fold that was cut off left twice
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
	shelf   shelf
	rows    string
	blocks  []*Block
	patches map[string][]patch // by the name of the file, or of the archive's member
}

func (v *Folder) carryOut(ctx context.Context, order *Run, pending string) error {
	unlock, err := v.LockCopying(ctx)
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
	var edits []*edit
	var offset int64
	err = EachTarget(order, func(erasure trail.Erasure) error {
		b, err := v.BlockAt(erasure)
		if err != nil {
			return err
		}
		s := v.folder.shelfOf(erasure.Run)
		rows, err := v.folder.rowsFile(s, b.Segment)
		at := slices.IndexFunc(edits, func(e *edit) bool { return e.rows == rows })
		if at < 0 {
			at, edits = len(edits), append(edits, &edit{shelf: s, rows: rows, patches: map[string][]patch{}})
		}
		e, name := edits[at], b.Segment.file("events")
		if e.blocks = append(e.blocks, b); s.isShared() {
			name = memberName(erasure.Run, name)
		}
		for _, replacement := range erasure.Packs {
			size := b.Packs[replacement.Number].Bytes
			e.patches[name] = append(e.patches[name], patch{b.packOffset(replacement.Number), io.NewSectionReader(packs, offset, size)})
			offset += size
		}
		return err
	})
	for _, e := range edits {
		if err = cmp.Or(err, ctx.Err()); err == nil && e.shelf.Last > v.Pruned {
			err = cmp.Or(v.rewriteRows(e), v.rewriteEvents(e))
		}
	}
	if err != nil {
		return err
	}
	// What was never finished is no evidence, and may hold the same entries.
	if err := cmp.Or(v.dir.Remove(asideDir), v.dir.Remove(copyingDir), v.dir.Sync(".")); err != nil {
		return err
	}
	return v.dir.Remove(pending)
}

// BlockAt returns the block that an erasure names, even if its run is pruned.
func (v *Vault) BlockAt(erasure trail.Erasure) (*Block, error) {
	run, err := v.Run(erasure.Run)
	if err != nil {
		return nil, err
	}
	number := int(erasure.First / trail.SegmentEntries)
	if run != nil && erasure.Kind < event.Kinds && erasure.First >= 0 && number < len(*run.Manifest.Segments(erasure.Kind)) {
		if last := v.lastBlocks; len(last) == 0 || last[0].Run() != run || last[0].Segment.Kind != erasure.Kind || last[0].Segment.Number != number {
			if v.lastBlocks, err = (&Segment{&(*run.Manifest.Segments(erasure.Kind))[number], run, erasure.Kind, number}).Blocks(); err != nil {
				return nil, err
			}
		}
		for _, b := range v.lastBlocks {
			if b.First() == erasure.First && !slices.ContainsFunc(erasure.Packs, func(r trail.Replacement) bool { return r.Number < 0 || r.Number >= len(b.Packs) }) {
				return b, nil
			}
		}
	}
	return nil, fmt.Errorf("run %d has no such block as the order names", erasure.Run)
}

// replace durably gives a file new content, all or nothing.
func (v *Folder) replace(name string, fill func(io.Writer) error) error {
	temporary := path.Join(copyingDir, "file")
	if err := cmp.Or(v.dir.Remove(copyingDir), v.dir.Mkdir(copyingDir)); err != nil {
		return err
	}
	file, err := v.dir.Create(temporary)
	if err != nil {
		return err
	}
	defer file.Abandon()
	buffer := bufio.NewWriterSize(file, 256<<10)
	if err := cmp.Or(fill(buffer), buffer.Flush(), file.Finish()); err != nil {
		return cmp.Or(err, v.dir.Remove(copyingDir))
	}
	return v.dir.Rename(temporary, name)
}

// rewriteRows writes a Parquet file anew, a row group at a time, so that no page, dictionary or statistic keeps an erased value.
func (v *Folder) rewriteRows(e *edit) error {
	type place struct{ run, seq int64 }
	format, kind, erased := e.blocks[0].Run().Format(), e.blocks[0].Segment.Kind, map[place]trail.Remains{}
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
	v.folder.files.close() // a file that an earlier order replaced may be open still
	return v.replace(e.rows, func(to io.Writer) (err error) {
		file, err := v.folder.files.open(v.dir, e.rows)
		if err != nil {
			return err
		}
		defer v.folder.files.close() // Windows may not replace a file that is open
		defer file.release()
		defer recoverAs(&err)
		w := newRowsWriter(to, format, kind)
		places, err := findColumns(file.Schema(), w.columns)
		for group := 0; err == nil && group < len(file.RowGroups()); group++ {
			var rows []entry
			rows, err = file.decode(group, w.columns, places, new(segmentLimits.GroupBytes))
			for i := range rows {
				run := cmp.Or(rows[i].Run, int64(e.shelf.First)) // format 1 has no such column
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
	if e.shelf.isShared() {
		return v.rewriteArchive(e.shelf, func(name string, from *io.SectionReader) io.Reader { return patched(from, e.patches[name]) })
	}
	for name, patches := range e.patches {
		err := v.replace(path.Join(e.shelf.path, name), func(to io.Writer) error {
			file, size, err := v.dir.Read(path.Join(e.shelf.path, name))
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

// rewriteArchive writes a shared folder's archive anew. Content gives each member's, or nil to leave it out.
func (v *Folder) rewriteArchive(s shelf, content func(name string, from *io.SectionReader) io.Reader) error {
	return v.replace(path.Join(s.path, archiveFile), func(to io.Writer) error {
		file, size, err := v.dir.Read(path.Join(s.path, archiveFile))
		if err != nil {
			return err
		}
		defer file.Close()
		old, err := zip.NewReader(file, size)
		if err != nil {
			return err
		}
		w := zip.NewWriter(to)
		for _, member := range old.File {
			offset, err := member.DataOffset()
			if from := content(member.Name, io.NewSectionReader(file, offset, int64(member.CompressedSize64))); err == nil && from != nil {
				var to io.Writer
				if to, err = w.CreateHeader(&zip.FileHeader{Name: member.Name, Method: zip.Store}); err == nil {
					_, err = io.Copy(to, from)
				}
			}
			if err != nil {
				return err
			}
		}
		return w.Close()
	})
}

// Prune removes the entries of the runs up to one. A shared folder is emptied once all of its runs are among them.
func (v *Folder) Prune(ctx context.Context, through int) error {
	unlock, err := v.LockCopying(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if err := v.Refresh(); err != nil {
		return err
	}
	if through > v.Pruned {
		text, _ := json.Marshal(through)
		if err := v.dir.Replace(prunedFile, text); err != nil {
			return err
		}
		v.Pruned = through
	}
	// Folders are emptied in order, so none before an empty one has anything left.
	shelves := slices.DeleteFunc(slices.Clone(v.folder.allShelves()), func(s shelf) bool { return s.Last > v.Pruned })
	from := len(shelves)
	for from > 0 && !v.isEmptied(shelves[from-1]) {
		from--
	}
	v.folder.files.close()
	for _, s := range shelves[from:] {
		if err := cmp.Or(ctx.Err(), v.empty(s)); err != nil {
			return err
		}
	}
	return v.dir.Remove(copyingDir)
}

// emptiedFile marks a folder whose entries are gone.
const emptiedFile = "pruned"

func (v *Folder) isEmptied(s shelf) bool {
	_, err := v.dir.Lstat(path.Join(s.path, emptiedFile))
	return err == nil
}

// staysWhenPruned reports whether a file of a run is its statement, or its order.
func staysWhenPruned(name string) bool {
	return slices.Contains([]string{CheckpointFile, ManifestFile, OrderFile, TargetsFile, PacksFile, archiveFile}, path.Base(name))
}

func (v *Folder) empty(s shelf) error {
	entries, err := v.dir.List(s.path)
	for _, entry := range entries {
		if !staysWhenPruned(entry.Name()) {
			err = cmp.Or(err, v.dir.Remove(path.Join(s.path, entry.Name())))
		}
	}
	if err == nil && s.isShared() {
		err = v.rewriteArchive(s, func(name string, from *io.SectionReader) io.Reader {
			if staysWhenPruned(name) {
				return from
			}
			return nil
		})
	}
	if err != nil {
		return err
	}
	if err := v.dir.Sync(s.path); err != nil {
		return err
	}
	return v.dir.WriteFile(path.Join(s.path, emptiedFile), nil)
}
