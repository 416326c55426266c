// Package disk reads and durably writes private files inside one folder.
// No name, and no link, leads out of that folder.
package disk

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// An Op is one operation that changes the disk.
type Op struct {
	Kind string // mkdir, create, write, sync, close, rename, link, remove or syncdir
	Path string
	To   string // for rename and link
}

// Before, if set, is called ahead of each Op, and its error fails that Op.
// Crash tests set it.
var Before func(Op) error

// do runs an operation. Its error has the whole path, where that of an os.Root has only the name.
func do(op Op, act func() error) error {
	if Before != nil {
		if err := Before(op); err != nil {
			return &fs.PathError{Op: op.Kind, Path: op.Path, Err: err}
		}
	}
	err := act()
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return &fs.PathError{Op: op.Kind, Path: op.Path, Err: pathErr.Err}
	}
	return err
}

// A Dir is an open folder.
type Dir struct{ root *os.Root }

// Open opens a folder that exists.
func Open(path string) (*Dir, error) {
	root, err := os.OpenRoot(path)
	if err != nil {
		return nil, err
	}
	return &Dir{root}, nil
}

// Make durably creates a folder, and any parents that it lacks.
func Make(path string) error {
	path = filepath.Clean(path)
	parent := filepath.Dir(path)
	if _, err := os.Stat(parent); errors.Is(err, fs.ErrNotExist) && parent != path {
		if err := Make(parent); err != nil {
			return err
		}
	} else if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil
	}
	dir, err := Open(parent)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Mkdir(filepath.Base(path))
}

// Folder opens a folder inside this one.
func (d *Dir) Folder(name string) (*Dir, error) {
	root, err := d.root.OpenRoot(name)
	if err != nil {
		return nil, err
	}
	return &Dir{root}, nil
}

// Close releases the folder.
func (d *Dir) Close() error { return d.root.Close() }

// Path returns the path of a name in the folder.
func (d *Dir) Path(name string) string { return filepath.Join(d.root.Name(), name) }

// Lstat describes a name without following a link.
func (d *Dir) Lstat(name string) (fs.FileInfo, error) { return d.root.Lstat(name) }

// List returns the entries of a folder, sorted. A missing folder has none.
func (d *Dir) List(name string) ([]fs.DirEntry, error) {
	info, err := d.root.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir() {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return os.ReadDir(d.Path(name)) // through the root, each entry would cost a system call
}

// Read opens a regular file, and returns its size too. A pipe put in a file's
// place would block its reader for ever.
func (d *Dir) Read(name string) (*os.File, int64, error) {
	info, err := d.root.Lstat(name)
	if err != nil {
		return nil, 0, err
	}
	if !info.Mode().IsRegular() {
		return nil, 0, fmt.Errorf("%s is not a regular file", name)
	}
	file, err := d.root.Open(name)
	return file, info.Size(), err
}

// Mkdir durably creates a folder, unless it exists.
func (d *Dir) Mkdir(name string) error {
	err := do(Op{Kind: "mkdir", Path: d.Path(name)}, func() error { return d.root.Mkdir(name, 0o700) })
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return d.Sync(filepath.Dir(name))
}

// Sync makes a folder's entries durable.
func (d *Dir) Sync(name string) error {
	return do(Op{Kind: "syncdir", Path: d.Path(name)}, func() error {
		if runtime.GOOS == "windows" {
			return nil // it cannot flush a folder
		}
		folder, err := d.root.Open(name)
		if err != nil {
			return err
		}
		defer folder.Close()
		return folder.Sync()
	})
}

// Rename durably moves a file or a folder.
func (d *Dir) Rename(from, to string) error {
	err := do(Op{Kind: "rename", Path: d.Path(from), To: d.Path(to)}, func() error { return d.root.Rename(from, to) })
	if err != nil {
		return err
	}
	return d.Sync(filepath.Dir(to))
}

// Remove deletes a file, or a folder with all that is in it.
func (d *Dir) Remove(name string) error {
	return do(Op{Kind: "remove", Path: d.Path(name)}, func() error { return d.root.RemoveAll(name) })
}

// WriteFile creates a file with durable content. Its name is durable once its folder is synced.
func (d *Dir) WriteFile(name string, data []byte) error {
	file, err := d.Create(name)
	if err != nil {
		return err
	}
	defer file.Abandon()
	if _, err := file.Write(data); err != nil {
		return err
	}
	return file.Finish()
}

// Replace durably gives a name new content, all or nothing.
func (d *Dir) Replace(name string, data []byte) error {
	return d.viaTemporary(name, data, d.Rename)
}

// Add durably creates a file, all or nothing. It fails with fs.ErrExist
// rather than replace one.
func (d *Dir) Add(name string, data []byte) error {
	return d.viaTemporary(name, data, func(from, to string) error {
		err := do(Op{Kind: "link", Path: d.Path(from), To: d.Path(to)}, func() error { return d.root.Link(from, to) })
		if err == nil {
			return d.Sync(filepath.Dir(to))
		}
		switch _, err := d.Lstat(to); {
		case err == nil:
			return &fs.PathError{Op: "create", Path: d.Path(to), Err: fs.ErrExist}
		case errors.Is(err, fs.ErrNotExist):
			return d.Rename(from, to) // on a file system with no links, this cannot keep out another process
		default:
			return err
		}
	})
}

func (d *Dir) viaTemporary(name string, data []byte, publish func(from, to string) error) error {
	temporary := name + "." + rand.Text()[:8] + ".tmp"
	defer func() { _ = d.Remove(temporary) }() // a leftover is never read
	if err := d.WriteFile(temporary, data); err != nil {
		return err
	}
	return publish(temporary, name)
}

// A File is a new file being written.
type File struct {
	file *os.File
	path string
}

// Create starts a file that does not exist yet.
func (d *Dir) Create(name string) (*File, error) {
	f := &File{path: d.Path(name)}
	return f, do(Op{Kind: "create", Path: f.path}, func() (err error) {
		f.file, err = d.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		return err
	})
}

func (f *File) Write(data []byte) (n int, err error) {
	err = do(Op{Kind: "write", Path: f.path}, func() (err error) {
		n, err = f.file.Write(data)
		return err
	})
	return n, err
}

// Finish makes the content durable and closes the file.
func (f *File) Finish() error {
	if err := do(Op{Kind: "sync", Path: f.path}, f.file.Sync); err != nil {
		return err
	}
	return do(Op{Kind: "close", Path: f.path}, f.file.Close)
}

// Abandon closes the file, if Finish has not.
func (f *File) Abandon() { _ = f.file.Close() }
