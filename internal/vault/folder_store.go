package vault

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"sync"

	"trailctl/internal/disk"
	"trailctl/internal/event"
	"trailctl/internal/trail"
)

// A folderStore is the Store of a vault on disk.
type folderStore struct {
	dir   *disk.Dir
	files openFiles

	mu       sync.Mutex
	folders  []runFolder // in order
	archives []*archive  // the last few that were read
}

func (f *folderStore) Name() string { return f.dir.Path(".") }

func (f *folderStore) Close() {
	f.files.close()
	f.dir.Close()
}

func readFile(dir *disk.Dir, name string, limit int64) ([]byte, error) {
	file, size, err := dir.Read(name)
	if err != nil {
		return nil, err
	}
	return readAll(file, size, limit)
}

func (f *folderStore) Settings() ([]byte, error) { return readFile(f.dir, settingsFile, maxSmallFile) }

func (f *folderStore) Pruned() (through int) {
	text, _ := readFile(f.dir, prunedFile, maxSmallFile) // if it cannot be read, pruned runs show as lost
	_ = json.Unmarshal(text, &through)
	return through
}

// A section is a file, or the part of an archive that holds one.
type section struct {
	*io.SectionReader
	io.Closer
}

func (f *folderStore) Open(run int, name string) (File, int64, error) {
	var found section
	err := f.readFolderOf(run, func(folder runFolder) (err error) {
		if folder.isShared() {
			found, err = f.openArchived(folder, memberName(run, name))
			return err
		}
		file, size, err := f.dir.Read(path.Join(folder.path, name))
		found = section{io.NewSectionReader(file, 0, size), file}
		return err
	})
	if err != nil {
		return nil, 0, err
	}
	return found, found.Size(), nil
}

// rowsFile returns the Parquet file that has a segment's rows. In a shared folder each is named for its first run.
func (f *folderStore) rowsFile(folder runFolder, segment *Segment) (string, error) {
	if !folder.isShared() {
		return path.Join(folder.path, segment.file("parquet")), nil
	}
	parent := path.Join(folder.path, kindFolders[segment.Kind])
	entries, err := f.dir.List(parent)
	found := sharedRowsFile(segment.Run.Number)
	for _, entry := range entries {
		if first := runNumber(strings.TrimSuffix(entry.Name(), ".parquet")); first <= segment.Run.Number && entry.Name() == sharedRowsFile(first) {
			found = entry.Name()
		}
	}
	return path.Join(parent, found), err
}

func sharedRowsFile(firstRun int) string { return fmt.Sprintf("%09d.parquet", firstRun) }

func (f *folderStore) Rows(b *Block, sealed bool) (entries []trail.Entry, err error) {
	err = f.readFolderOf(b.Run().Number, func(folder runFolder) error {
		name, err := f.rowsFile(folder, b.Segment)
		if err != nil {
			return err
		}
		file, err := f.files.open(f.dir, name)
		if err == nil {
			defer file.release()
			entries, err = file.read(b, sealed)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return lostError{name}
		} else if err != nil {
			return fmt.Errorf("%s cannot be read: %w", name, err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return entries, nil
}

func (f *folderStore) Pack(b *Block, number int) ([]byte, error) {
	name, size, offset := b.Segment.file("events"), b.Packs[number].Bytes, b.packOffset(number)
	file, stored, err := f.Open(b.Run().Number, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s, with the sealed events, is lost", b.Run().file(name))
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	if offset > stored-size {
		return nil, fmt.Errorf("%s, with the sealed events, is cut short", b.Run().file(name))
	}
	sealed := make([]byte, size)
	_, err = file.ReadAt(sealed, offset)
	return sealed, err
}

// parquetFiles returns the paths of a folder's Parquet files of one kind.
func (f *folderStore) parquetFiles(folder runFolder, kind event.Kind) (paths []string, err error) {
	entries, err := f.dir.List(path.Join(folder.path, kindFolders[kind]))
	for _, entry := range entries {
		if path.Ext(entry.Name()) == ".parquet" && entry.Name()[0] != '.' {
			paths = append(paths, path.Join(folder.path, kindFolders[kind], entry.Name()))
		}
	}
	return paths, err
}
