package registry

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"trailctl/internal/disk"
	"trailctl/internal/lemma"
	"trailctl/seal"
)

// BatchSize is the number of documents that RegisterAll writes most cheaply.
const BatchSize = partitionSize / 4

// Processes share the file through bbolt's lock. A writer holds it for one
// transaction. A reader keeps it for a lease, to spare each lookup an open, and
// then stays away for long enough that a waiting writer gets in.
const (
	lockPoll    = time.Millisecond
	lockTimeout = 30 * time.Second
	readLease   = 50 * time.Millisecond
)

var errDamaged = errors.New("the file is damaged; restore it from a backup")

// A File is the local registry.
type File struct {
	// Now is the clock for registeredAt. It may be replaced before the first write.
	Now func() time.Time

	path string

	mu      sync.Mutex // held while the file is in use
	reader  *bbolt.DB
	damaged error // once bbolt has panicked it may still hold the lock, so this is final

	queueMu sync.Mutex
	queue   *batch
}

// A batch is the writes that arrived during one transaction, and share the next.
type batch struct {
	documents []*storedDocument
	once      sync.Once
	err       error
}

// Create makes an empty registry file, durably, unless there is one at path.
func Create(path string) error {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := create(path); err != nil {
			return fmt.Errorf("cannot create the registry %s: %w", path, err)
		}
	}
	file, err := OpenFile(path)
	if err != nil {
		return err
	}
	return file.check()
}

// check returns an error unless the file is a registry.
func (f *File) check() error {
	return f.guard(func() error {
		db, err := f.open(context.Background(), true)
		if err != nil {
			return err
		}
		defer db.Close()
		return db.View(func(tx *bbolt.Tx) error {
			_, err := partitionsOf(tx)
			return err
		})
	})
}

// create puts a finished file into place, so that a crash leaves no half of
// one, and a registry that another process made meanwhile is kept.
func create(path string) error {
	temp, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.tmp")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	if err := temp.Close(); err != nil {
		return err
	}
	db, err := bbolt.Open(temp.Name(), 0o600, nil)
	if err != nil {
		return err
	}
	err = db.Update(func(tx *bbolt.Tx) error {
		_, err := tx.CreateBucket(rootBucket)
		return err
	})
	if err := errors.Join(err, db.Close()); err != nil {
		return err
	}
	empty, err := os.ReadFile(temp.Name())
	if err != nil {
		return err
	}
	dir, err := disk.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := dir.Add(filepath.Base(path), empty); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// OpenFile returns the registry in an existing file.
func OpenFile(path string) (*File, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("there is no registry file %q; a registry is an existing file, or a URL that begins with https://", path)
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular() || info.Size() == 0:
		return nil, fmt.Errorf("registry %s: %w", path, errNotRegistry)
	}
	return &File{path: path, Now: time.Now}, nil
}

// Writable implements Registry. A file needs no key.
func (f *File) Writable() error { return nil }

// Concurrency implements Registry.
func (f *File) Concurrency() int { return 1 }

// Register implements Registry.
func (f *File) Register(ctx context.Context, d lemma.Document) error {
	return f.RegisterAll(ctx, []lemma.Document{d})
}

// RegisterAll stores all the documents or none.
func (f *File) RegisterAll(ctx context.Context, documents []lemma.Document) error {
	all := make([]storedDocument, len(documents))
	for i, d := range documents {
		all[i] = newStoredDocument(d.DocHash, d.Registration())
	}
	return f.store(ctx, all...)
}

// store returns when the documents are durable.
func (f *File) store(ctx context.Context, documents ...storedDocument) error {
	f.queueMu.Lock()
	if f.queue == nil {
		f.queue = new(batch)
	}
	b := f.queue
	for i := range documents {
		b.documents = append(b.documents, &documents[i])
	}
	f.queueMu.Unlock()

	// One of the batch's callers writes it, and the others wait. It takes more writes until the file is free.
	b.once.Do(func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.queueMu.Lock()
		f.queue = nil
		f.queueMu.Unlock()
		b.err = f.guard(func() error { return f.write(ctx, b.documents) })
	})
	return b.err
}

func (f *File) write(ctx context.Context, documents []*storedDocument) error {
	f.closeReader()
	db, err := f.open(ctx, false)
	if err != nil {
		return err
	}
	err = db.Update(func(tx *bbolt.Tx) error { return insert(tx, documents, f.Now()) })
	return errors.Join(err, db.Close())
}

// Lookup implements Registry. It works on a read-only file.
func (f *File) Lookup(ctx context.Context, docHash seal.DocHash) (lemma.Entry, error) {
	listing, err := f.listing(ctx, docHash)
	if err != nil {
		return lemma.Entry{}, err
	}
	return listing.Entry(docHash)
}

func (f *File) listing(ctx context.Context, docHash seal.DocHash) (listing lemma.Listing, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	err = f.guard(func() (err error) {
		if f.reader == nil {
			if f.reader, err = f.open(ctx, true); err != nil {
				return err
			}
			reader := f.reader
			time.AfterFunc(readLease, func() { f.endLease(reader) })
		}
		return f.reader.View(func(tx *bbolt.Tx) (err error) {
			listing, err = find(tx, docHash)
			return err
		})
	})
	return listing, err
}

func (f *File) endLease(reader *bbolt.DB) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.reader == reader {
		f.closeReader()
		time.Sleep(3 * lockPoll)
	}
}

func (f *File) closeReader() {
	if f.reader != nil {
		_ = f.reader.Close() // nothing was written through it
		f.reader = nil
	}
}

// open takes the lock. It does its own polling, as bbolt's is slow and ignores ctx.
func (f *File) open(ctx context.Context, readOnly bool) (*bbolt.DB, error) {
	options := &bbolt.Options{
		ReadOnly: readOnly, Timeout: time.Nanosecond, NoStatistics: true,
		OpenFile: func(name string, flag int, mode os.FileMode) (*os.File, error) {
			return os.OpenFile(name, flag&^os.O_CREATE, mode)
		},
	}
	for deadline := time.Now().Add(lockTimeout); time.Now().Before(deadline); {
		db, err := bbolt.Open(f.path, 0, options)
		if errors.Is(err, bolterrors.ErrInvalid) {
			return nil, errNotRegistry
		} else if !errors.Is(err, bolterrors.ErrTimeout) {
			return db, err
		}
		if err := Sleep(ctx, lockPoll); err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("another process has kept it locked for %s", lockTimeout)
}

// guard names the file in errors. bbolt panics or hits a memory fault
// on a damaged page, and guard turns either into an error.
func (f *File) guard(use func() error) (err error) {
	if f.damaged != nil {
		return f.damaged
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			f.damaged = fmt.Errorf("registry %s: %w", f.path, errDamaged)
			err = f.damaged
		}
	}()
	if err = use(); err != nil && !errors.Is(err, lemma.ErrNotFound) {
		return fmt.Errorf("registry %s: %w", f.path, err)
	}
	return err
}
