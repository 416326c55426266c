package vault

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
)

// A runFolder is a folder in runs/ or in the journal: one run's own, or one that several share.
type runFolder struct {
	Range
	path string
}

// maxShared is the most runs that share a folder.
const maxShared = 1024

func ownFolder(parent string, run int) runFolder {
	return runFolder{Range{run, run}, fmt.Sprintf("%s/%06d", parent, run)}
}

func folderFor(parent string, r Range) runFolder {
	if r.First == r.Last {
		return ownFolder(parent, r.First)
	}
	return runFolder{r, fmt.Sprintf("%s/%06d-%06d", parent, r.First, r.Last)}
}

func runDir(number int) string { return ownFolder(runsDir, number).path }

func (f runFolder) isShared() bool  { return f.First < f.Last }
func (f runFolder) inJournal() bool { return path.Dir(f.path) == journalDir }

// list returns the folders in parent that are named exactly as folderFor names them.
func (f *folderStore) list(parent string) (folders []runFolder, err error) {
	entries, err := f.dir.List(parent)
	for _, entry := range entries {
		first, last, _ := strings.Cut(entry.Name(), "-")
		r := Range{runNumber(first), runNumber(cmp.Or(last, first))}
		if !entry.IsDir() || r.First < 1 || r.First > r.Last || r.Last-r.First >= maxShared {
			continue
		}
		if folder := folderFor(parent, r); path.Base(folder.path) == entry.Name() {
			folders = append(folders, folder)
		}
	}
	return folders, err
}

// runNumber returns 0 if text is no number of a run.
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
	slices.SortStableFunc(all, func(a, b runFolder) int { return cmp.Compare(a.First, b.First) })
	var folders []runFolder
	for _, folder := range all {
		last := len(present) - 1
		switch {
		case last >= 0 && folder.First <= present[last].Last:
			continue // a second copy, such as the journal has during a fold
		case last >= 0 && folder.First == present[last].Last+1:
			present[last].Last = folder.Last
		default:
			present = append(present, folder.Range)
		}
		folders = append(folders, folder)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.folders = folders
	return present, cmp.Or(err, foldedErr)
}

// runFolders returns the folders that Present last found, in order.
func (f *folderStore) runFolders() []runFolder {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.folders
}

func (f *folderStore) folderOf(run int) runFolder {
	folders := f.runFolders()
	at, _ := slices.BinarySearchFunc(folders, run, func(folder runFolder, n int) int { return cmp.Compare(folder.Last, n) })
	if at < len(folders) && folders[at].First <= run {
		return folders[at]
	}
	return ownFolder(journalDir, run) // it is newer than the listing; if it is not there, readFolderOf lists again
}

// readFolderOf calls read with a run's folder. If that fails because the
// run has left the journal meanwhile, it calls it again with the new folder.
func (f *folderStore) readFolderOf(run int, read func(runFolder) error) error {
	before := f.folderOf(run)
	err := read(before)
	if err != nil && before.inJournal() {
		if _, listErr := f.Present(); listErr == nil && f.folderOf(run) != before {
			return read(f.folderOf(run))
		}
	}
	return err
}
