package replica

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"trailctl/internal/event"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
)

// A store is the vault.Store of a replica. All that it returns matches its hash.
type store struct {
	ctx     context.Context // of the command; a Store's methods take none
	address string
	bucket  bucket
	keys    layout
	trust   Trust // with the trail filled in
	pruned  int

	mu sync.Mutex
	catalog
	targets map[event.Hash][]byte
}

func (s *store) Name() string { return s.address }
func (s *store) Pruned() int  { return s.pruned }
func (s *store) Close()       {}

// Settings returns the settings in the first run, since a later one may be an intruder's.
func (s *store) Settings() ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.present() {
		for number := r.First; number <= r.Last; number++ {
			if run, err := s.run(number); err != nil {
				return nil, err
			} else if run != nil {
				return run.files[settingsMember], nil
			}
		}
	}
	return nil, fs.ErrNotExist
}

// Present takes in the runs that were copied since it was last asked.
func (s *store) Present() ([]vault.Range, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	if s.findsNewer {
		err = s.extend()
	}
	return s.present(), err
}

func (s *store) Open(number int, name string) (vault.File, int64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	run, err := s.run(number)
	switch {
	case run == nil:
		return nil, 0, cmp.Or(err, fs.ErrNotExist)
	case name != vault.TargetsFile || run.order == nil:
		return run.open(name)
	}
	want := run.order.Terms.Targets
	text, found := s.targets[want]
	if !found {
		if text, err = s.findHashed(s.keys.targets(run.order), want, targetsLimit(run.order)); err != nil {
			return nil, 0, err
		}
		s.targets[want] = text
	}
	return inMemory{bytes.NewReader(text)}, int64(len(text)), nil
}

// Rows falls back on the rows from before an erase order, to which the vault then applies the order.
func (s *store) Rows(b *vault.Block, _ bool) (entries []trail.Entry, err error) {
	erasures, err := b.Erasures()
	if err != nil {
		return nil, err
	}
	for form := len(erasures); form >= 0; form-- {
		err = s.find(s.keys.rows(b, form), maxRowsBytes, func(object []byte) (err error) {
			entries, err = b.DecodeRows(object)
			return err
		})
		if !errors.Is(err, fs.ErrNotExist) {
			return entries, err
		}
	}
	return nil, fmt.Errorf("%s is lost: %w", b, err)
}

func (s *store) Pack(b *vault.Block, number int) (sealed []byte, err error) {
	forms, err := b.PackForms(number)
	if err != nil {
		return nil, err
	}
	if s.trust.Restoring { // an earlier form has erased events, which must not reach the disk
		forms = forms[len(forms)-1:]
	}
	for _, form := range slices.Backward(forms) {
		if sealed, err = s.findHashed(s.keys.pack(b, form.SHA256), form.SHA256, b.Packs[number].Bytes); !errors.Is(err, fs.ErrNotExist) {
			return sealed, err
		}
	}
	return nil, fmt.Errorf("the sealed events of %s are lost: %w", b, err)
}

var errOtherContent = errors.New("it has another hash")

func (s *store) findHashed(key string, want event.Hash, limit int64) (found []byte, err error) {
	err = s.find(key, limit, func(object []byte) error {
		if sha256.Sum256(object) != want {
			return errOtherContent
		}
		found = object
		return nil
	})
	return found, err
}

// find gives check a key's versions until it accepts one. The latest nearly always does, and needs no listing.
func (s *store) find(key string, limit int64, check func([]byte) error) error {
	if object, err := s.bucket.get(s.ctx, version{key: key}, limit); err == nil && check(object) == nil {
		return nil
	}
	versions, err := s.versions(key)
	if err != nil {
		return err
	}
	return s.try(key, versions, limit, check)
}

// maxVersions bounds what a flood of versions costs. A key cannot be guessed before its object exists, so the true version is among the first.
const maxVersions = 64

// versions returns a key's first versions, the oldest first.
func (s *store) versions(key string) (found []version, err error) {
	for v, err := range s.bucket.list(s.ctx, key) {
		if err != nil {
			return nil, unavailable("list", key, err)
		} else if v.key == key {
			found = withOlder(found, v)
		}
	}
	return found, nil
}

// withOlder puts an older version first, and drops the newest if there are too many.
func withOlder(versions []version, older version) []version {
	return slices.Insert(versions[:min(len(versions), maxVersions-1)], 0, older)
}

// try gives check each version until it accepts one. The error wraps fs.ErrNotExist only if every version was ruled out.
func (s *store) try(key string, versions []version, limit int64, check func([]byte) error) error {
	var refusal error
	for _, v := range versions {
		switch object, err := s.bucket.get(s.ctx, v, limit); {
		case err == nil:
			if err := check(object); err == nil || vault.Unavailable(err) {
				return err
			}
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, errTooLarge):
		case !errors.Is(err, errRefused):
			return unavailable("get", key, err)
		case !s.trust.distrusts(v): // an intruder's version is skipped, or an unreadable one could stop every check
			refusal = unavailable("get", key, err)
		}
	}
	return cmp.Or[error](refusal, noMatch(key))
}

type noMatch string

func (key noMatch) Error() string { return "the replica has no true version of " + string(key) }
func (noMatch) Unwrap() error     { return fs.ErrNotExist }
