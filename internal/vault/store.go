package vault

import (
	"fmt"
	"io"

	"trailctl/internal/trail"
)

// A Store holds a vault's content: a folder, or a replica. It is all that a
// reader needs. The error for anything that it lacks wraps fs.ErrNotExist.
type Store interface {
	// Name says where the store is, for messages.
	Name() string
	// Settings returns the text of the settings.
	Settings() ([]byte, error)
	// Present returns the numbers of the runs that it has now, in order.
	Present() ([]Range, error)
	// Pruned returns up to which run it says that it was pruned.
	Pruned() int
	// Open opens a run's checkpoint, manifest, order or index, and gives its size.
	Open(run int, name string) (File, int64, error)
	// Rows returns the rows that claim a place in a block, with or without their sealed records.
	Rows(b *Block, sealed bool) ([]trail.Entry, error)
	// Pack returns one of a block's sealed packs.
	Pack(b *Block, number int) ([]byte, error)
	Close()
}

// A Range is the runs from First to Last.
type Range struct{ First, Last int }

// A File is an open file of a Store.
type File interface {
	io.ReaderAt
	io.Closer
}

// readAll reads and closes a file that was just opened.
func readAll(file File, size, limit int64) ([]byte, error) {
	defer file.Close()
	if size > limit {
		return nil, fmt.Errorf("it is larger than the limit of %d bytes", limit)
	}
	data := make([]byte, size)
	_, err := io.ReadFull(io.NewSectionReader(file, 0, size), data)
	return data, err
}
