package replica

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"path"
	"strings"
	"time"

	"trailctl/internal/disk"
)

// A folder is a bucket on disk, with one version a key and no lock.
// It never creates the folder itself, so a disk that is not mounted is an outage.
type folder string

func (f folder) open(ctx context.Context) (*disk.Dir, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	dir, err := disk.Open(string(f))
	if err != nil {
		return nil, errors.New(err.Error()) // not wrapped, since fs.ErrNotExist would read as a lost object
	}
	return dir, nil
}

func (f folder) put(ctx context.Context, key string, data []byte, _ time.Duration) error {
	dir, err := f.open(ctx)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := makeFolders(dir, path.Dir(key)); err != nil {
		return err
	}
	return dir.Replace(key, data)
}

func makeFolders(dir *disk.Dir, name string) error {
	if _, err := dir.Lstat(name); err == nil || name == "." {
		return err
	}
	if err := makeFolders(dir, path.Dir(name)); err != nil {
		return err
	}
	return dir.Mkdir(name)
}

func (f folder) get(ctx context.Context, v version, limit int64) ([]byte, error) {
	dir, err := f.open(ctx)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	if info, err := dir.Lstat(v.key); err == nil && !info.Mode().IsRegular() {
		return nil, fs.ErrNotExist
	}
	file, size, err := dir.Read(v.key)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readUpTo(file, size, limit)
}

func (f folder) list(ctx context.Context, prefix string) iter.Seq2[version, error] {
	return func(yield func(version, error) bool) {
		parent, start := path.Split(prefix)
		var entries []fs.DirEntry
		dir, err := f.open(ctx)
		if err == nil {
			defer dir.Close()
			entries, err = dir.List(path.Clean(parent))
		}
		if err != nil {
			yield(version{}, err)
			return
		}
		for _, entry := range entries {
			v := version{key: parent + entry.Name()}
			if entry.IsDir() {
				v.key += "/"
			}
			if strings.HasPrefix(entry.Name(), start) && !yield(v, nil) {
				return
			}
		}
	}
}

func (f folder) remove(ctx context.Context, v version) (time.Time, error) {
	dir, err := f.open(ctx)
	if err != nil {
		return time.Time{}, err
	}
	defer dir.Close()
	if err := dir.Remove(v.key); err != nil {
		return time.Time{}, err
	}
	return time.Time{}, dir.Sync(path.Dir(v.key))
}

func (folder) checkLock(context.Context) error {
	return fmt.Errorf("%w, as it is a folder; name an S3 bucket with Object Lock", errCannotLock)
}
