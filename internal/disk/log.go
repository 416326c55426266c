package disk

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// OpenLog is os.OpenFile for a file that another program may rename or remove while it is open.
// Windows allows that only if the file was opened for it, as os.Root does.
func OpenLog(path string, flag int, mode fs.FileMode) (*os.File, error) {
	if runtime.GOOS != "windows" {
		return os.OpenFile(path, flag, mode)
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	root, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return root.OpenFile(filepath.Base(path), flag, mode)
}
