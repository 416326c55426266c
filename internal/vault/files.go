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

type rowFile struct {
	*safeparquet.File
	name string
	file File

	mu      sync.Mutex
	decoded decodedGroup // the latest that several runs share

	owner *openFiles
	users int // the list of recent files is one
}

// open returns a file, which the caller must release.
func (o *openFiles) open(dir *disk.Dir, name string) (*rowFile, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if i := slices.IndexFunc(o.recent, func(f *rowFile) bool { return f.name == name }); i >= 0 {
		o.recent[i].users++
		return o.recent[i], nil
	}
	f := &rowFile{name: name, owner: o, users: 2}
	file, size, err := dir.Read(name)
	if err != nil {
		return nil, err
	}
	if f.file, err = file, f.readFooter(file, size); err != nil {
		f.file.Close()
		return nil, err
	}
	if o.recent = append(o.recent, f); len(o.recent) > keptOpen {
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
