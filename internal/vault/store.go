package vault

import (
	"fmt"
	"io"

	"trailctl/internal/disk"
)

// A Store holds a vault's files. Names are relative, with slashes. It is all
// that a reader needs, so a bucket can serve as well as a folder.
type Store interface {
	// Name says where the store is, for messages.
	Name() string
	// List returns what a folder holds, sorted. A missing folder holds nothing.
	List(folder string) ([]Item, error)
	// Open opens a file and gives its size. The error for a missing one wraps fs.ErrNotExist.
	Open(name string) (File, int64, error)
}

// An Item is one name in a folder of a Store.
type Item struct {
	Name     string
	IsFolder bool
}

// A File is an open file of a Store.
type File interface {
	io.ReaderAt
	io.Closer
}

func readFile(store Store, name string, limit int64) ([]byte, error) {
	file, size, err := store.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if size > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d bytes", name, limit)
	}
	data := make([]byte, size)
	_, err = io.ReadFull(io.NewSectionReader(file, 0, size), data)
	return data, err
}

// A folderStore is the Store of a folder on disk.
type folderStore struct{ dir *disk.Dir }

func (s folderStore) Name() string { return s.dir.Path(".") }

func (s folderStore) List(folder string) (items []Item, err error) {
	entries, err := s.dir.List(folder)
	for _, entry := range entries {
		items = append(items, Item{entry.Name(), entry.IsDir()})
	}
	return items, err
}

func (s folderStore) Open(name string) (File, int64, error) {
	file, size, err := s.dir.Read(name)
	if err != nil {
		return nil, 0, err
	}
	return file, size, nil
}
