package vault

import (
	"archive/zip"
	"cmp"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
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
	shelves  []shelf // in order
	archives []*archive
}

// A shelf is a folder of runs/ or of the journal: one run's own, or one that several share.
type shelf struct {
	Range
	path string
}

// maxShared is the most runs that share a folder.
const maxShared = 1024

func shelfAt(parent string, r Range) shelf {
	if r.First == r.Last {
		return shelf{r, fmt.Sprintf("%s/%06d", parent, r.First)}
	}
	return shelf{r, fmt.Sprintf("%s/%06d-%06d", parent, r.First, r.Last)}
}

func (s shelf) isShared() bool  { return s.First < s.Last }
func (s shelf) inJournal() bool { return path.Dir(s.path) == journalDir }

func (f *folderStore) Name() string { return f.dir.Path(".") }

func (f *folderStore) Close() {
	f.files.close()
	f.dir.Close()
}

func (f *folderStore) readFile(name string, limit int64) ([]byte, error) {
	file, size, err := f.dir.Read(name)
	if err != nil {
		return nil, err
	}
	return readAll(file, size, limit)
}

func (f *folderStore) Settings() ([]byte, error) { return f.readFile(settingsFile, maxSmallFile) }

func (f *folderStore) Pruned() (through int) {
	text, _ := f.readFile(prunedFile, maxSmallFile) // without it, the runs' files are lost
	_ = json.Unmarshal(text, &through)
	return through
}

func (f *folderStore) list(parent string) (shelves []shelf, err error) {
	entries, err := f.dir.List(parent)
	for _, entry := range entries {
		first, last, _ := strings.Cut(entry.Name(), "-")
		r := Range{runNumber(first), runNumber(cmp.Or(last, first))}
		if s := shelfAt(parent, r); entry.IsDir() && 0 < r.First && r.First <= r.Last && r.Last-r.First < maxShared && path.Base(s.path) == entry.Name() {
			shelves = append(shelves, s)
		}
	}
	return shelves, err
}

// runNumber returns 0 for text that is none.
func runNumber(text string) int {
	const mostDigits = 9
	if number, err := strconv.Atoi(text); err == nil && len(text) <= mostDigits {
		return number
	}
	return 0
}

// Present lists the journal first. A run that leaves it is in runs/ by then, so none is missed.
func (f *folderStore) Present() (present []Range, err error) {
	journal, err := f.list(journalDir)
	folded, foldedErr := f.list(runsDir)
	all := append(folded, journal...)
	slices.SortStableFunc(all, func(a, b shelf) int { return cmp.Compare(a.First, b.First) })
	var shelves []shelf
	for _, s := range all {
		last := len(present) - 1
		switch {
		case last >= 0 && s.First <= present[last].Last:
			continue
		case last >= 0 && s.First == present[last].Last+1:
			present[last].Last = s.Last
		default:
			present = append(present, s.Range)
		}
		shelves = append(shelves, s)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.shelves = shelves
	return present, cmp.Or(err, foldedErr)
}

func (f *folderStore) allShelves() []shelf {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.shelves
}

func (f *folderStore) shelfOf(run int) shelf {
	shelves := f.allShelves()
	if at, _ := slices.BinarySearchFunc(shelves, run, func(s shelf, n int) int { return cmp.Compare(s.Last, n) }); at < len(shelves) && shelves[at].First <= run {
		return shelves[at]
	}
	return shelfAt(journalDir, Range{run, run}) // it was added since the folders were listed, so onShelf will look again
}

// onShelf reads something of a run. If the run leaves the journal meanwhile, it reads it again in its new place.
func onShelf[T any](f *folderStore, run int, read func(shelf) (T, error)) (T, error) {
	before := f.shelfOf(run)
	result, err := read(before)
	if err != nil && before.inJournal() {
		if _, listErr := f.Present(); listErr == nil && f.shelfOf(run) != before {
			return read(f.shelfOf(run))
		}
	}
	return result, err
}

// A section is a file, or the part of an archive that holds one.
type section struct {
	*io.SectionReader
	io.Closer
}

func (f *folderStore) Open(run int, name string) (File, int64, error) {
	found, err := onShelf(f, run, func(s shelf) (section, error) {
		if s.isShared() {
			return f.openArchived(s, memberName(run, name))
		}
		file, size, err := f.dir.Read(path.Join(s.path, name))
		return section{io.NewSectionReader(file, 0, size), file}, err
	})
	if err != nil {
		return nil, 0, err
	}
	return found, found.Size(), nil
}

func memberName(run int, name string) string { return fmt.Sprintf("%06d/%s", run, name) }

// An archive is the table of contents of a shared folder's runs.zip.
type archive struct {
	path    string
	info    fs.FileInfo
	members map[string]*zip.File
	file    *os.File // the one through which it is read just now
}

func (a *archive) ReadAt(p []byte, offset int64) (int, error) { return a.file.ReadAt(p, offset) }

func (f *folderStore) openArchived(s shelf, name string) (found section, err error) {
	file, size, err := f.dir.Read(path.Join(s.path, archiveFile))
	if err != nil {
		return found, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	a, err := f.archiveIn(file, s, size)
	if err == nil && a.members[name] == nil {
		err = fs.ErrNotExist
	}
	var offset int64
	if err == nil {
		offset, err = a.members[name].DataOffset()
	}
	if err != nil {
		file.Close()
		return found, fmt.Errorf("%s/%s: %w", s.path, archiveFile, err)
	}
	return section{io.NewSectionReader(file, offset, int64(min(a.members[name].CompressedSize64, uint64(size)))), file}, nil
}

func (f *folderStore) archiveIn(file *os.File, s shelf, size int64) (*archive, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	for _, a := range f.archives {
		if a.path == s.path && a.info.Size() == size && a.info.ModTime().Equal(info.ModTime()) {
			a.file = file
			return a, nil
		}
	}
	a := &archive{s.path, info, map[string]*zip.File{}, file}
	reader, err := zip.NewReader(a, size)
	if err != nil {
		return nil, err
	}
	for _, member := range reader.File {
		a.members[member.Name] = member
	}
	f.archives = append(f.archives[max(0, len(f.archives)-keptOpen+1):], a)
	return a, nil
}

// rowsFile returns the Parquet file that has a segment's rows. In a shared folder each is named for its first run.
func (f *folderStore) rowsFile(s shelf, segment *Segment) (string, error) {
	if !s.isShared() {
		return path.Join(s.path, segment.file("parquet")), nil
	}
	folder := path.Join(s.path, kindFolders[segment.Kind])
	entries, err := f.dir.List(folder)
	found := sharedRowsFile(segment.Run.Number)
	for _, entry := range entries {
		if first := runNumber(strings.TrimSuffix(entry.Name(), ".parquet")); first <= segment.Run.Number && entry.Name() == sharedRowsFile(first) {
			found = entry.Name()
		}
	}
	return path.Join(folder, found), err
}

func sharedRowsFile(firstRun int) string { return fmt.Sprintf("%09d.parquet", firstRun) }

func (f *folderStore) Rows(b *Block, sealed bool) ([]trail.Entry, error) {
	return onShelf(f, b.Run().Number, func(s shelf) ([]trail.Entry, error) {
		name, err := f.rowsFile(s, b.Segment)
		if err != nil {
			return nil, err
		}
		file, err := f.files.open(f.dir, name)
		var entries []entry
		if err == nil {
			defer file.release()
			entries, err = file.read(b, sealed)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil, lostError{name}
		} else if err != nil {
			return nil, fmt.Errorf("%s cannot be read: %w", name, err)
		}
		return entries, nil
	})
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
func (f *folderStore) parquetFiles(s shelf, kind event.Kind) (paths []string, err error) {
	entries, err := f.dir.List(path.Join(s.path, kindFolders[kind]))
	for _, entry := range entries {
		if path.Ext(entry.Name()) == ".parquet" && entry.Name()[0] != '.' {
			paths = append(paths, path.Join(s.path, kindFolders[kind], entry.Name()))
		}
	}
	return paths, err
}
