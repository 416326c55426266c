package replica

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"trailctl/commit"
	"trailctl/internal/lemma"
	"trailctl/internal/registry"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/seal"
)

func init() { groupRuns = 100 }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A site is a vault with a replica in a folder. It is its own registry, which has every run.
type site struct {
	registry.Registry
	*vault.Folder
	address string
	roots   map[seal.DocHash]commit.Hash
	lookups atomic.Int64
}

func (s *site) Lookup(_ context.Context, docHash seal.DocHash) (lemma.Entry, error) {
	s.lookups.Add(1)
	if root, found := s.roots[docHash]; found {
		return lemma.Entry{Root: root}, nil
	}
	return lemma.Entry{}, lemma.ErrNotFound
}

func newSite(t *testing.T) *site {
	s, dir := &site{address: t.TempDir(), roots: map[seal.DocHash]commit.Hash{}}, t.TempDir()
	key, err := seal.GenerateKey()
	check(t, err)
	check(t, vault.Create(dir, vault.Settings{Format: trail.Format, Trail: trail.NewID(), Holder: key.Public(), Replica: trail.Replica{Address: s.address}}))
	s.Folder, err = vault.Open(dir)
	check(t, err)
	t.Cleanup(s.Close)
	return s
}

// add makes runs as a follow does.
func (s *site) add(t *testing.T, runs int) {
	for range runs {
		w, err := s.NewRun()
		check(t, err)
		run, err := w.Commit(trail.Manifest{CreatedAt: time.Now(), Holder: s.Settings.Holder, Replica: Of(s.Vault), Followed: true}, nil)
		check(t, err)
		docHash, _ := s.Settings.Trail.Locate(run.Number)
		s.roots[docHash] = run.Checkpoint.Root
	}
}

// expectWhole reads every run from the replica.
func (s *site) expectWhole(t *testing.T) {
	t.Helper()
	v, err := Open(t.Context(), s.address, Trust{Registry: s, Trail: s.Settings.Trail})
	check(t, err)
	defer v.Close()
	check(t, errors.Join(v.Load(vault.Every), v.CheckChain()))
	if len(v.Runs()) != s.Last() || v.Head().Checkpoint.Root != s.Head().Checkpoint.Root {
		t.Fatalf("the replica gave %d of %d runs", len(v.Runs()), s.Last())
	}
}

func TestCopyBesideAFollow(t *testing.T) {
	runs := (batchRuns/10 + 2) * 10
	if testing.Short() {
		runs = 50
	}
	s := newSite(t)
	ctx, stop := context.WithCancel(t.Context())
	var copiers sync.WaitGroup
	var copied atomic.Int64
	for range 2 {
		own, err := vault.Open(s.Name())
		check(t, err)
		defer own.Close()
		copiers.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
				result, err := Copy(t.Context(), own)
				if copied.Add(int64(result.Copied)); err != nil || result.Reason != "" {
					t.Errorf("%+v, %v", result, err)
				}
			}
		})
	}
	for range 10 {
		s.add(t, runs/10)
		check(t, s.Fold(ctx))
	}
	stop()
	copiers.Wait()
	s.add(t, 1)
	if owed, err := Pending(s.Folder); err != nil || owed != runs+1-int(copied.Load()) {
		t.Errorf("%d runs of %d were copied, and %d are pending: %v", copied.Load(), runs+1, owed, err)
	}
	if result, err := Copy(ctx, s.Folder); err != nil || result.Pending == 0 || result.Reason == "" {
		t.Errorf("a copy that was stopped gave %+v, %v", result, err)
	}
	_, err := Copy(t.Context(), s.Folder)
	check(t, err)
	s.expectWhole(t)
}

func TestForgedObjectsCostLittle(t *testing.T) {
	s := newSite(t)
	s.add(t, 3)
	_, err := Copy(t.Context(), s.Folder)
	check(t, err)
	keys := layoutOf(s.address, s.Settings.Trail)
	forge := func(number int, root byte, size int64) {
		name := filepath.Join(s.address, keys.run(number, commit.Hash{31: root}))
		check(t, errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, nil, 0o600), os.Truncate(name, size)))
	}
	forge(4, 0, 64<<30)
	forge(maxNumber, 0, 0)
	for number := 1; number < 200; number++ {
		forge(number, 1, 0)
	}
	if s.expectWhole(t); s.lookups.Load() > 50 {
		t.Errorf("%d look-ups", s.lookups.Load())
	}
	v, err := Open(t.Context(), s.address, Trust{})
	if check(t, err); v.Last() != 3 {
		t.Errorf("with no registry, the last run is %d", v.Last())
	}
	if testing.Short() {
		return
	}
	for root := range maxListed * groupRuns {
		check(t, os.Link(filepath.Join(s.address, keys.run(1, commit.Hash{31: 1})), filepath.Join(s.address, keys.run(1, commit.Hash{1: 1, 30: byte(root >> 8), 31: byte(root)}))))
	}
	s.expectWhole(t)
	if _, err := Open(t.Context(), s.address, Trust{}); !errors.Is(err, errAmbiguous) {
		t.Errorf("with no registry, a flood gave %v", err)
	}
}
