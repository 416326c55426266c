package vault

import (
	"archive/zip"
	"cmp"
	"io"
	"path"
	"time"

	"trailctl/internal/disk"
	"trailctl/internal/event"
	"trailctl/internal/trail"
)

// A run shares a folder with its neighbours if it is this small.
const (
	smallRunEntries = 16 * trail.BlockEntries
	smallRunBytes   = 64 << 20
)

// CanShare reports whether a run may join a folder that starts with another.
func CanShare(first, next *Run) bool {
	small := func(r *Run) bool {
		var entries, size int64
		for _, s := range r.Segments() {
			entries, size = entries+s.Entries, size+s.PackBytes
		}
		return r.Manifest.Followed && r.Order == nil && entries <= smallRunEntries && size <= smallRunBytes
	}
	return small(first) && small(next) && next.Number-first.Number < maxShared && next.Manifest.CreatedAt.Sub(first.Manifest.CreatedAt) < 2*time.Hour
}

// Take copies consecutive runs, of any vault, into one new folder. It checks all that it copies.
func (v *Folder) Take(runs []*Run) error {
	to := folderFor(runsDir, Range{runs[0].Number, runs[len(runs)-1].Number})
	if err := cmp.Or(v.dir.Remove(copyingDir), v.dir.Mkdir(copyingDir)); err != nil {
		return err
	}
	defer func() { _ = v.dir.Remove(copyingDir) }() // the next copy removes it too
	c := &copier{dir: v.dir, shared: to.isShared(), sizes: map[string]int64{}, folders: map[string]bool{}}
	defer c.abandon()
	if err := c.copyRuns(runs); err != nil {
		return err
	}
	if err := cmp.Or(v.dir.Mkdir(runsDir), v.dir.Rename(copyingDir, to.path)); err != nil {
		return err
	}
	return v.dir.Sync(".")
}

// A copier fills copyingDir with one run's own folder, or with a shared one. That has
// its runs' rows in common Parquet files, and all their other files in one archive.
type copier struct {
	dir     *disk.Dir
	shared  bool
	archive *zip.Writer
	rows    [event.Kinds]rowsOutput
	open    []*disk.File
	sizes   map[string]int64 // for contentsFile: the least size of each file
	folders map[string]bool  // that have a file
}

// A rowsOutput is a Parquet file that is being written, or zero.
type rowsOutput struct {
	*rowsWriter
	file *disk.File
}

func (c *copier) create(name string) (*disk.File, error) {
	folder := path.Join(copyingDir, path.Dir(name))
	if folder != copyingDir && !c.folders[folder] {
		if err := c.dir.Mkdir(folder); err != nil {
			return nil, err
		}
	}
	c.folders[folder] = true
	file, err := c.dir.Create(path.Join(copyingDir, name))
	if err == nil {
		c.open = append(c.open, file)
		c.sizes[name] = 1
	}
	return file, err
}

func (c *copier) abandon() {
	for _, file := range c.open {
		file.Abandon()
	}
}

func (c *copier) copyRuns(runs []*Run) (err error) {
	var archived *disk.File
	if c.shared {
		if archived, err = c.create(archiveFile); err != nil {
			return err
		}
		c.archive = zip.NewWriter(archived)
	}
	for _, run := range runs {
		if err := c.copyRun(run); err != nil {
			return run.Damaged(err)
		}
	}
	for kind := range event.Kind(event.Kinds) {
		err = cmp.Or(err, c.finishRows(kind))
	}
	if c.shared && err == nil {
		contents, _ := encode(c.sizes)
		err = cmp.Or(c.archive.Close(), archived.Finish(), c.dir.WriteFile(path.Join(copyingDir, contentsFile), contents))
	}
	for folder := range c.folders {
		err = cmp.Or(err, c.dir.Sync(folder))
	}
	return err
}

// write makes one of a run's files, but for its rows.
func (c *copier) write(run *Run, name string, fill func(io.Writer) error) error {
	if c.shared {
		w, err := c.archive.CreateHeader(&zip.FileHeader{Name: memberName(run.Number, name), Method: zip.Store})
		if err != nil {
			return err
		}
		return fill(w)
	}
	file, err := c.create(name)
	if err != nil {
		return err
	}
	return cmp.Or(fill(file), file.Finish())
}

func (c *copier) copyRun(run *Run) error {
	if run.Fault != nil {
		return run.Fault
	}
	for _, name := range run.Files() {
		err := c.write(run, name, func(w io.Writer) error {
			file, size, err := run.Open(name)
			if err == nil {
				defer file.Close()
				_, err = io.Copy(w, io.NewSectionReader(file, 0, size))
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	for _, segment := range run.Segments() {
		blocks, err := segment.Blocks()
		if err != nil {
			return err
		}
		err = c.write(run, segment.file("events"), func(w io.Writer) error {
			for _, b := range blocks {
				if err := cmp.Or(c.copyRows(b), b.writePacks(w)); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *copier) copyRows(b *Block) error {
	entries, err := b.ReadSealed()
	if err != nil {
		return err
	}
	kind, name := b.Segment.Kind, b.Segment.file("parquet")
	w := &c.rows[kind]
	if c.shared {
		name = path.Join(kindFolders[kind], sharedRowsFile(b.Run().Number))
	}
	// All of a segment goes into one file. A shared file takes further segments until it is as large as a full one.
	if b.Number == 0 && (w.file == nil || !c.shared || w.rows >= trail.SegmentEntries) {
		if err := c.finishRows(kind); err != nil {
			return err
		}
		if w.file, err = c.create(name); err != nil {
			return err
		}
		w.rowsWriter = newRowsWriter(w.file, b.Run().Format(), kind)
	}
	if err := w.add(entries); err != nil || w.inGroup < trail.BlockEntries {
		return err
	}
	return w.endGroup()
}

func (c *copier) finishRows(kind event.Kind) error {
	w := c.rows[kind]
	if w.file == nil {
		return nil
	}
	c.rows[kind] = rowsOutput{}
	return cmp.Or(w.close(), w.file.Finish())
}
