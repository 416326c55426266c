package recorder

import (
	"bytes"
	"os"
	"path/filepath"
	"time"

	"trailctl/internal/disk"
)

// A logFile appends whole lines to a path that other recorders may share, and
// that may be rotated or removed. One append is one write, which a local file
// system does not interleave with another's.
type logFile struct {
	path string
	file *os.File
	info os.FileInfo
	end  int64 // the file's size, if nobody else has written since the last append
	torn bool  // the last append stopped within a line
}

func (f *logFile) open() error {
	f.close()
	if err := os.MkdirAll(filepath.Dir(f.path), 0o700); err != nil {
		return err
	}
	file, err := disk.OpenLog(f.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if f.info, err = file.Stat(); err != nil {
		file.Close()
		return err
	}
	// Access for a group alone is someone's choice. Access for all is a default.
	if mode := f.info.Mode(); mode.IsRegular() && mode&0o007 != 0 {
		_ = file.Chmod(mode &^ 0o077) // another user's file is theirs to protect
	}
	f.file, f.end = file, -1
	return nil
}

// append returns how many of the lines are in the file.
func (f *logFile) append(lines []byte) (int, error) {
	now, err := os.Stat(f.path)
	if err != nil || f.file == nil || !os.SameFile(now, f.info) {
		if err := f.open(); err != nil {
			return 0, err
		}
		now = f.info
	}
	if now.Mode().IsRegular() && now.Size() != f.end {
		f.torn = f.endsMidLine(now.Size())
	}
	fresh := 0
	if f.torn {
		lines, fresh = append([]byte{'\n'}, lines...), 1
	}
	n, err := f.file.Write(lines)
	f.end = now.Size() + int64(n)
	if n == 0 {
		return 0, err
	}
	f.torn = lines[n-1] != '\n'
	// A line that lacks only its ending gets one from the next append.
	return bytes.Count(lines[fresh:min(n+1, len(lines))], []byte{'\n'}), err
}

// endsMidLine reports whether someone left a line unfinished.
func (f *logFile) endsMidLine(size int64) bool {
	if size == 0 {
		return false
	}
	reader, err := disk.OpenLog(f.path, os.O_RDONLY, 0)
	if err != nil {
		return f.torn
	}
	defer reader.Close()
	last := []byte{0}
	if _, err := reader.ReadAt(last, size-1); err != nil || last[0] == '\n' {
		return false
	}
	time.Sleep(20 * time.Millisecond) // another recorder's write may be under way
	info, err := reader.Stat()
	return err != nil || info.Size() == size || f.endsMidLine(info.Size())
}

func (f *logFile) sync() {
	if f.file != nil {
		_ = f.file.Sync() // a pipe or a device cannot be synced, and a failing disk will fail the next write
	}
}

func (f *logFile) close() {
	if f.file != nil {
		f.sync()
		f.file.Close()
		f.file = nil
	}
}
