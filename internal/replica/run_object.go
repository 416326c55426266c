package replica

import (
	"archive/tar"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"trailctl/commit"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
)

// Each run's object has the settings, so that they are locked for as long as any run is.
const settingsMember = "vault.json"

// encodeRun returns a run's files, but for its targets, as a tar archive.
func encodeRun(settings []byte, run *vault.Run) ([]byte, error) {
	var object bytes.Buffer
	w := tar.NewWriter(&object)
	add := func(name string, text []byte) error {
		err := w.WriteHeader(&tar.Header{Name: name, Size: int64(len(text)), Mode: 0o600})
		if err == nil {
			_, err = w.Write(text)
		}
		return err
	}
	err := add(settingsMember, settings)
	for _, name := range run.Files() {
		if name != vault.TargetsFile {
			text, readErr := readFile(run, name, maxRunBytes)
			err = cmp.Or(err, readErr, add(name, text))
		}
	}
	if err := cmp.Or(err, w.Close()); err != nil {
		return nil, err
	} else if object.Len() > maxRunBytes {
		return nil, fmt.Errorf("run %d: %w", run.Number, errTooLarge)
	}
	// The files were read anew, so they are checked as a reader will.
	decoded, err := decodeRun(object.Bytes(), run.Checkpoint.Statement.Trail, run.Number, run.Checkpoint.Root)
	if err == nil && !run.IsPruned() {
		err = decoded.indexFault
	}
	return object.Bytes(), err
}

func readFile(run *vault.Run, name string, limit int64) ([]byte, error) {
	file, size, err := run.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readUpTo(io.NewSectionReader(file, 0, size), size, limit)
}

// A runObject is one run's files, which all match its root.
type runObject struct {
	files      map[string][]byte
	size       int
	checkpoint trail.Checkpoint
	order      *trail.Order
	indexFault error // a run that was pruned before it was copied has no indexes
}

// decodeRun returns an error unless an object is the run with that root.
func decodeRun(object []byte, id trail.ID, number int, root commit.Hash) (*runObject, error) {
	o := &runObject{files: map[string][]byte{}, size: len(object)}
	archive, left := tar.NewReader(bytes.NewReader(object)), int64(len(object))
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err == nil {
			o.files[header.Name], err = readUpTo(archive, header.Size, left)
		}
		if err != nil {
			return nil, err
		}
		left -= header.Size // a sparse member can claim any size
	}
	v, err := vault.Read(oneRunStore{runObject: o, number: number})
	if err != nil {
		return nil, err
	}
	run := v.Head()
	switch {
	case run != nil && run.Fault != nil:
		return nil, run.Fault
	case run == nil || v.Settings.Trail != id || run.Checkpoint.Root != root || trail.HashFile(run.Format(), v.SettingsText()) != run.Manifest.SettingsHash:
		return nil, fmt.Errorf("run %d is not the one that its root vouches for", number)
	}
	o.checkpoint, o.order = run.Checkpoint, run.Order
	for _, segment := range run.Segments() {
		_, err := segment.Blocks()
		o.indexFault = cmp.Or(o.indexFault, err)
	}
	return o, nil
}

func (o *runObject) previous() commit.Hash {
	return *cmp.Or(o.checkpoint.Statement.Previous, new(commit.Hash))
}

func (o *runObject) open(name string) (vault.File, int64, error) {
	text, found := o.files[name]
	if !found {
		return nil, 0, fs.ErrNotExist
	}
	return inMemory{bytes.NewReader(text)}, int64(len(text)), nil
}

type inMemory struct{ *bytes.Reader }

func (inMemory) Close() error { return nil }

// A oneRunStore is a vault.Store with one run and no entries. With it, package vault checks a run's object.
type oneRunStore struct {
	*runObject
	number int
}

func (oneRunStore) Name() string                { return "a run's object" }
func (l oneRunStore) Settings() ([]byte, error) { return l.files[settingsMember], nil }
func (l oneRunStore) Present() ([]vault.Range, error) {
	return []vault.Range{{First: l.number, Last: l.number}}, nil
}
func (oneRunStore) Pruned() int                                          { return 0 }
func (l oneRunStore) Open(_ int, name string) (vault.File, int64, error) { return l.open(name) }
func (oneRunStore) Rows(*vault.Block, bool) ([]trail.Entry, error)       { return nil, fs.ErrNotExist }
func (oneRunStore) Pack(*vault.Block, int) ([]byte, error)               { return nil, fs.ErrNotExist }
func (oneRunStore) Close()                                               {}
