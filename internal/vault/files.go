package vault

import (
	"fmt"
	"io"
	"slices"
	"sync"

	"trailctl/internal/disk"
	"trailctl/internal/safeparquet"
	"trailctl/internal/trail"
)

// segmentLimits allow for a segment that was rewritten as one row group.
var segmentLimits = safeparquet.Limits{Footer: 1 << 20, GroupRows: trail.SegmentEntries + trail.BlockEntries, GroupBytes: 64 << 20}

// openFiles keeps the last few Parquet files open, since a segment is read a block at a time.
type openFiles struct {
	mu     sync.Mutex
	recent []*rowFile // the latest last
}

const keptOpen = 4

// A rowFile is an open Parquet file of entries.
type rowFile struct {
	*safeparquet.File
	name string
	file File

	mu      sync.Mutex
	decoded decodedGroup // the last row group that held rows of several blocks

	owner *openFiles
	users int // those who must release it, and one more while it is among the owner's recent files
}

// open returns a file, which the caller must release.
func (o *openFiles) open(dir *disk.Dir, name string) (*rowFile, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if i := slices.IndexFunc(o.recent, func(f *rowFile) bool { return f.name == name }); i >= 0 {
		o.recent[i].users++
		return o.recent[i], nil
	}
	file, size, err := dir.Read(name)
	if err != nil {
		return nil, err
	}
	f := &rowFile{name: name, file: file, owner: o, users: 2}
	if err := f.readFooter(file, size); err != nil {
		file.Close()
		return nil, err
	}
	o.recent = append(o.recent, f)
	if len(o.recent) > keptOpen {
		o.recent[0].drop()
		o.recent = slices.Delete(o.recent, 0, 1)
	}
	return f, nil
}

func (f *rowFile) readFooter(file io.ReaderAt, size int64) (err error) {
	defer recoverAs(&err)
	f.File, err = safeparquet.Open(file, size, segmentLimits)
	return err
}

// recoverAs turns a panic into an error. The Parquet library trusts what a file says of itself.
func recoverAs(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%v", cause)
	}
}

func (f *rowFile) count() (rows int64) {
	for _, group := range f.RowGroups() {
		rows += group.NumRows()
	}
	return rows
}

func (f *rowFile) release() {
	f.owner.mu.Lock()
	defer f.owner.mu.Unlock()
	f.drop()
}

func (f *rowFile) drop() {
	if f.users--; f.users == 0 {
		f.file.Close()
	}
}

func (o *openFiles) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, f := range o.recent {
		f.drop()
	}
	o.recent = nil
}
