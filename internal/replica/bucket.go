// Package replica keeps a copy of a vault off its host, in an S3 bucket or a folder:
//
//	TRAIL/checkpoints/000/000001-ROOT.tar    a run's settings, checkpoint, manifest, order and indexes
//	TRAIL/entries/000/000001/ROOT.0.parquet  a block's rows, after that many erase orders
//	TRAIL/entries/000/000001/SHA256.pack     a pack of sealed events
//	TRAIL/targets/SHA256.jsonl               an order's targets
//	TRAIL/pruned/000001                      up to which run the entries may be gone
//
// [Copy] sends what a vault owes its replica. [Open] reads a vault or a replica.
//
// Whoever has the bucket's credentials can add objects, versions and delete markers.
// So the copier never takes a key's existence for its content, and a reader takes any
// version that matches its hash. Between runs that claim one number, the registry chooses.
package replica

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"strings"
	"time"

	"trailctl/internal/vault"
)

// A bucket holds objects, each of which may have several versions.
type bucket interface {
	// put adds a version, which is locked for that long.
	put(ctx context.Context, key string, data []byte, lock time.Duration) error
	// get reads a version, or with no id the latest. The error wraps fs.ErrNotExist, errTooLarge or errRefused if that is why.
	get(ctx context.Context, v version, limit int64) ([]byte, error)
	// list yields the versions of the keys that start with a prefix, the newest of each key first.
	// It goes no deeper than the next slash: for those keys it yields their folder, with the slash.
	list(ctx context.Context, prefix string) iter.Seq2[version, error]
	// remove destroys a version, or says until when it is locked.
	remove(ctx context.Context, v version) (retainedUntil time.Time, err error)
	// checkLock returns an error that wraps errCannotLock if the bucket says that it cannot lock.
	checkLock(ctx context.Context) error
}

// A version is one content that a key has or had.
type version struct {
	key, id string
	stored  time.Time // by the server's clock; zero where a writer could set it
}

var (
	errTooLarge   = errors.New("it is larger than it can be")
	errRefused    = errors.New("refused")
	errCannotLock = errors.New("it cannot lock objects")
)

func openBucket(address string) (bucket, error) {
	if isS3(address) {
		return openS3(address)
	}
	return folder(address), nil
}

func isS3(address string) bool { return strings.HasPrefix(address, vault.S3Scheme) }

func readUpTo(from io.Reader, size, limit int64) ([]byte, error) {
	if size < 0 || size > limit {
		return nil, errTooLarge
	}
	data := make([]byte, size)
	_, err := io.ReadFull(from, data)
	return data, err
}

// unavailable wraps a failure that says nothing of the replica's content, so that vault.Unavailable is true of it.
func unavailable(op, key string, err error) error {
	if errors.Is(err, fs.ErrNotExist) { // the bucket or a file of credentials is missing, which must not read as a lost object
		err = errors.New(err.Error())
	}
	return &fs.PathError{Op: op, Path: key, Err: err}
}
