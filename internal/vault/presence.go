package vault

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"trailctl/internal/event"
	"trailctl/internal/parallel"
	"trailctl/internal/trail"
)

// This file looks for files that are lost or were added. A replica has no files, so it passes.

// checkedFolders bounds the work of every start. It is over a year of nights, or two weeks of following.
const checkedFolders = 400

// CheckPresent is CheckChain that also looks for the files in the latest folders. It reads no entry.
func (v *Vault) CheckPresent() error {
	if err := v.CheckChain(); err != nil || v.folder == nil {
		return err
	}
	f := v.folder
	shelves := f.allShelves()
	return v.damaged(parallel.Map(context.Background(),
		parallel.Each(slices.Collect(slices.Chunk(shelves[max(0, len(shelves)-checkedFolders):], 64)), func([]shelf) int64 { return 0 }),
		func(_ context.Context, shelves []shelf) (done struct{}, err error) {
			for _, s := range shelves {
				if err == nil && s.Last > v.Pruned && s.First <= v.Last() {
					_, err = onShelf(f, s.First, f.checkPresent)
				}
			}
			return done, err
		},
		func([]shelf, struct{}) error { return nil }))
}

func (f *folderStore) checkPresent(s shelf) (done struct{}, err error) {
	folder, err := f.dir.Folder(s.path)
	if err != nil {
		return done, err
	}
	defer folder.Close()
	least, err := leastSizes(&folderStore{dir: folder}, s)
	for name, size := range least {
		info, err := folder.Lstat(name)
		switch {
		case errors.Is(err, fs.ErrNotExist) || err == nil && !info.Mode().IsRegular():
			return done, lostError{path.Join(s.path, name)}
		case err != nil:
			return done, err
		case info.Size() < size:
			return done, fmt.Errorf("%s is cut short", path.Join(s.path, name))
		case !s.isShared() && path.Ext(name) == ".parquet":
			if err := checkEnding(&folderStore{dir: folder}, name); err != nil {
				return done, fmt.Errorf("%s %w", path.Join(s.path, name), err)
			}
		}
	}
	return done, err
}

// leastSizes returns the files that a folder must have, and how large each is at least.
func leastSizes(folder *folderStore, s shelf) (sizes map[string]int64, err error) {
	name := ManifestFile
	if s.isShared() {
		name = contentsFile
	}
	text, err := folder.readFile(name, maxListFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, lostError{path.Join(s.path, name)}
	} else if err != nil {
		return nil, err
	}
	var manifest trail.Manifest
	if s.isShared() {
		err = json.Unmarshal(text, &sizes)
	} else {
		sizes, err = map[string]int64{CheckpointFile: 1}, json.Unmarshal(text, &manifest)
	}
	if err != nil {
		return nil, fmt.Errorf("%s cannot be read: %w", path.Join(s.path, name), err)
	}
	for kind := range event.Kind(event.Kinds) {
		for i, segment := range *manifest.Segments(kind) {
			sizes[segmentFile(kind, i, "parquet")], sizes[segmentFile(kind, i, "index.json")] = 1, 1
			sizes[segmentFile(kind, i, "events")] = max(1, segment.PackBytes)
		}
	}
	return sizes, nil
}

func checkEnding(folder *folderStore, name string) error {
	file, size, err := folder.dir.Read(name)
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
	if v.folder == nil {
		return nil
	}
	for _, s := range v.folder.allShelves() {
		if s.First <= v.Last() {
			continue
		}
		if file, _, absent := v.folder.Open(s.First, CheckpointFile); absent != nil {
			names = append(names, s.path)
		} else {
			file.Close()
		}
	}
	return names
}

// CheckNothingAdded finds anything in the segment's files beyond its blocks, of which last is the last.
// It is no evidence, but a query on the vault would read it.
func (s *Segment) CheckNothingAdded(last *Block) error {
	f := s.Run.vault.folder
	if f == nil {
		return nil
	}
	_, err := onShelf(f, s.Run.Number, func(at shelf) (done struct{}, err error) {
		if at.isShared() {
			return done, nil // Strangers counts the rows of a shared folder
		}
		return done, f.checkRows([]string{path.Join(at.path, s.file("parquet"))}, s.Entries)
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

// CheckNoStrangers finds Parquet files in the run's folder that no manifest lists. For the
// first run of a shared folder whose runs were all read, it finds such rows.
func (r *Run) CheckNoStrangers() error {
	f := r.vault.folder
	if f == nil || r.IsPruned() {
		return nil
	}
	s := f.shelfOf(r.Number)
	parts := r.vault.within(s.Range)
	if s.First != r.Number || len(parts) != s.Last-s.First+1 {
		return nil
	}
	var total trail.Totals
	for _, p := range parts {
		if total.Join(&p.Totals); p.Run == nil || p.Run.Fault != nil {
			return nil
		}
	}
	for kind := range event.Kind(event.Kinds) {
		files, err := f.parquetFiles(s, kind)
		if err == nil && s.isShared() {
			err = f.checkRows(files, total.Entries[kind])
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		for i := range *r.Manifest.Segments(kind) {
			files = slices.DeleteFunc(files, func(name string) bool { return name == path.Join(s.path, segmentFile(kind, i, "parquet")) })
		}
		if len(files) > 0 && !s.isShared() {
			return fmt.Errorf("%s was added to the run: its checkpoint does not vouch for it", files[0])
		}
	}
	return nil
}
