package vault

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"trailctl/internal/disk"
	"trailctl/internal/event"
	"trailctl/internal/parallel"
	"trailctl/internal/trail"
)

// This file looks for files that are lost or were added. A replica has no files, so it passes.

// checkedFolders bounds the work of every start. It is over a year of nights, or two weeks of following.
const checkedFolders = 400

// CheckPresent is CheckChain that also looks for the files in the latest folders. It reads no entry.
func (v *Vault) CheckPresent() error {
	if err := v.CheckChain(); err != nil || v.onDisk == nil {
		return err
	}
	folders := v.onDisk.runFolders()
	latest := folders[max(0, len(folders)-checkedFolders):]
	batches := slices.Collect(slices.Chunk(latest, 64))
	return v.damaged(parallel.Map(context.Background(),
		parallel.Each(batches, func([]runFolder) int64 { return 0 }),
		func(_ context.Context, batch []runFolder) (struct{}, error) { return struct{}{}, v.checkFolders(batch) },
		func([]runFolder, struct{}) error { return nil }))
}

func (v *Vault) checkFolders(folders []runFolder) error {
	for _, folder := range folders {
		if folder.Last <= v.Pruned || folder.First > v.Last() {
			continue
		}
		if err := v.onDisk.readFolderOf(folder.First, v.onDisk.checkPresent); err != nil {
			return err
		}
	}
	return nil
}

func (f *folderStore) checkPresent(folder runFolder) error {
	dir, err := f.dir.Folder(folder.path)
	if err != nil {
		return err
	}
	defer dir.Close()
	least, err := leastSizes(dir, folder)
	if err != nil {
		return err
	}
	for name, size := range least {
		info, err := dir.Lstat(name)
		switch {
		case errors.Is(err, fs.ErrNotExist) || err == nil && !info.Mode().IsRegular():
			return lostError{path.Join(folder.path, name)}
		case err != nil:
			return err
		case info.Size() < size:
			return fmt.Errorf("%s is cut short", path.Join(folder.path, name))
		case !folder.isShared() && path.Ext(name) == ".parquet":
			if err := checkParquetEnding(dir, name); err != nil {
				return fmt.Errorf("%s %w", path.Join(folder.path, name), err)
			}
		}
	}
	return nil
}

// leastSizes returns the files that a folder must have, and how large each is at least.
func leastSizes(dir *disk.Dir, folder runFolder) (sizes map[string]int64, err error) {
	name := ManifestFile
	if folder.isShared() {
		name = contentsFile
	}
	text, err := readFile(dir, name, maxListFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, lostError{path.Join(folder.path, name)}
	} else if err != nil {
		return nil, err
	}
	var manifest trail.Manifest // empty for a shared folder, whose contentsFile lists all
	if folder.isShared() {
		err = json.Unmarshal(text, &sizes)
	} else {
		sizes, err = map[string]int64{CheckpointFile: 1}, json.Unmarshal(text, &manifest)
	}
	if err != nil {
		return nil, fmt.Errorf("%s cannot be read: %w", path.Join(folder.path, name), err)
	}
	for kind := range event.Kind(event.Kinds) {
		for i, segment := range *manifest.Segments(kind) {
			sizes[segmentFile(kind, i, "parquet")], sizes[segmentFile(kind, i, "index.json")] = 1, 1
			sizes[segmentFile(kind, i, "events")] = max(1, segment.PackBytes)
		}
	}
	return sizes, nil
}

func checkParquetEnding(dir *disk.Dir, name string) error {
	file, size, err := dir.Read(name)
	if err != nil {
		return err
	}
	defer file.Close()
	var magic [4]byte
	if _, err := file.ReadAt(magic[:], max(0, size-int64(len(magic)))); Unavailable(err) {
		return err
	} else if string(magic[:]) != "PAR1" {
		return errors.New("is cut short")
	}
	return nil
}

// Unfinished returns the folders of runs, after the last, that have no checkpoint.
func (v *Vault) Unfinished() (names []string) {
	if v.onDisk == nil {
		return nil
	}
	for _, folder := range v.onDisk.runFolders() {
		if folder.First <= v.Last() {
			continue
		}
		if file, _, absent := v.onDisk.Open(folder.First, CheckpointFile); absent != nil {
			names = append(names, folder.path)
		} else {
			file.Close()
		}
	}
	return names
}

// CheckNothingAdded finds anything in the segment's files beyond its blocks, of which last is the last.
// It is no evidence, but a query on the vault would read it.
func (s *Segment) CheckNothingAdded(last *Block) error {
	f := s.Run.vault.onDisk
	if f == nil {
		return nil
	}
	err := f.readFolderOf(s.Run.Number, func(folder runFolder) error {
		if folder.isShared() {
			return nil // CheckNoExtraRows counts the rows of a shared folder
		}
		return f.checkRows([]string{path.Join(folder.path, s.file("parquet"))}, s.Entries)
	})
	if err != nil {
		return err
	}
	file, size, err := s.Run.Open(s.file("events"))
	if err != nil {
		return err
	}
	defer file.Close()
	if size != last.packOffset(len(last.Packs)) {
		return fmt.Errorf("%s has more than the sealed events that its checkpoint vouches for", s.Run.file(s.file("events")))
	}
	return nil
}

func (f *folderStore) checkRows(files []string, want int64) error {
	var count int64
	for _, name := range files {
		rows, err := f.files.open(f.dir, name)
		if err != nil {
			return fmt.Errorf("%s cannot be read: %w", name, err)
		}
		count += rows.count()
		rows.release()
	}
	if count > want {
		return fmt.Errorf("%s has %d rows, and its checkpoint vouches for %d", files[len(files)-1], count, want)
	}
	return nil
}

// CheckNoExtraRows finds Parquet files in the run's folder that no manifest lists. In a shared folder
// it counts the rows instead, but only when it is called for the first run and all of them were read.
func (r *Run) CheckNoExtraRows() error {
	f := r.vault.onDisk
	if f == nil || r.IsPruned() {
		return nil
	}
	folder := f.folderOf(r.Number)
	parts := r.vault.within(folder.Range)
	if folder.First != r.Number || len(parts) != folder.Last-folder.First+1 {
		return nil
	}
	var total trail.Totals
	for _, p := range parts {
		if p.Run == nil || p.Run.Fault != nil {
			return nil
		}
		total.Join(&p.Totals)
	}
	for kind := range event.Kind(event.Kinds) {
		files, err := f.parquetFiles(folder, kind)
		if err == nil && folder.isShared() {
			err = f.checkRows(files, total.Entries[kind])
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		for i := range *r.Manifest.Segments(kind) {
			files = slices.DeleteFunc(files, func(name string) bool { return name == path.Join(folder.path, segmentFile(kind, i, "parquet")) })
		}
		if len(files) > 0 && !folder.isShared() {
			return fmt.Errorf("%s was added to the run: its checkpoint does not vouch for it", files[0])
		}
	}
	return nil
}
