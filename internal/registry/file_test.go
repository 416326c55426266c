package registry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.etcd.io/bbolt"
	"golang.org/x/sync/errgroup"

	"trailctl/commit"
	"trailctl/internal/lemma"
	"trailctl/seal"
)

// Document returns the nth of a series of documents, for this package's tests.
func Document(n int) lemma.Document {
	text := []byte(strconv.Itoa(n))
	return lemma.Document{
		DocHash: seal.HashDocument(text), CID: seal.CID(text), Root: commit.Hash(seal.HashDocument(append(text, '!'))),
		Issuer: "mcp-gateway", Subject: "pseudonym:00112233445566778899aabbccddeeff",
	}
}

func documents(from, to int) (all []lemma.Document) {
	for n := from; n < to; n++ {
		all = append(all, Document(n))
	}
	return all
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newFile(t testing.TB) *File {
	path := filepath.Join(t.TempDir(), "registry")
	must(t, Create(path))
	return reopen(t, path)
}

func reopen(t testing.TB, path string) *File {
	file, err := OpenFile(path)
	must(t, err)
	t.Cleanup(func() {
		file.mu.Lock()
		defer file.mu.Unlock()
		file.closeReader()
	})
	return file
}

func holds(ctx context.Context, file *File, d lemma.Document) error {
	entry, err := file.Lookup(ctx, d.DocHash)
	if err == nil && entry.Root != d.Root {
		err = fmt.Errorf("root %s, want %s", entry.Root, d.Root)
	}
	return err
}

func TestFirstWriteWins(t *testing.T) {
	file, ctx := newFile(t), t.Context()
	when := time.Date(2026, 8, 26, 4, 12, 7, 0, time.UTC)
	file.Now = func() time.Time { return when }
	first, second := Document(1), Document(1)
	second.Root[31]++
	must(t, file.RegisterAll(ctx, []lemma.Document{first, second}))
	file.Now = time.Now
	must(t, file.Register(ctx, second))

	db, err := file.open(ctx, false) // fill the partition, so that the next write starts another
	must(t, err)
	must(t, db.Update(func(tx *bbolt.Tx) error {
		partition, _ := newestPartition(tx.Bucket(rootBucket))
		return partition.SetSequence(partitionSize)
	}))
	must(t, db.Close())
	must(t, file.RegisterAll(ctx, []lemma.Document{second, Document(2)}))
	must(t, Create(file.path))

	entry, err := file.Lookup(ctx, first.DocHash)
	want := lemma.Entry{DocHash: first.DocHash, Root: first.Root, Status: "registered", RegisteredAt: when, Issuer: first.Issuer, Subject: first.Subject}
	if err != nil || entry != want {
		t.Errorf("got %+v, %v; want %+v", entry, err, want)
	}
	must(t, holds(ctx, file, Document(2)))
	if err := holds(ctx, file, Document(3)); !errors.Is(err, lemma.ErrNotFound) {
		t.Errorf("an unknown document gave %v", err)
	}
}

func TestOnlyCreateMakesAFile(t *testing.T) {
	file := newFile(t)
	must(t, os.Remove(file.path))
	if _, err := Open(file.path, Options{}); err == nil {
		t.Error("a missing file was opened")
	}
	if err := file.Register(t.Context(), Document(1)); err == nil {
		t.Error("a missing file was written")
	}
	if left, _ := os.ReadDir(filepath.Dir(file.path)); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestCreateKeepsAForeignFile(t *testing.T) {
	for _, content := range []string{"", "notes", strings.Repeat("a log line\n", 5000)} {
		path := filepath.Join(t.TempDir(), "file")
		must(t, os.WriteFile(path, []byte(content), 0o600))
		if err := Create(path); !errors.Is(err, errNotRegistry) {
			t.Errorf("%d bytes: %v", len(content), err)
		}
		if after, _ := os.ReadFile(path); string(after) != content {
			t.Errorf("%d bytes: the file was changed", len(content))
		}
	}
}

func TestLookupsWriteNothing(t *testing.T) {
	file := newFile(t)
	must(t, file.Register(t.Context(), Document(1)))
	must(t, os.Chmod(file.path, 0o400))
	before, _ := os.ReadFile(file.path)
	must(t, holds(t.Context(), file, Document(1)))
	if after, _ := os.ReadFile(file.path); !bytes.Equal(before, after) {
		t.Error("a lookup changed the file")
	}
}

// Each File has its own descriptor, so these contend for the lock as processes do.
func TestReadersAndWritersShareAFile(t *testing.T) {
	first := newFile(t)
	must(t, first.Register(t.Context(), Document(0)))
	ctx, stop := context.WithCancel(t.Context())
	var reading, writing errgroup.Group
	reading.Go(func() (err error) {
		for err == nil && ctx.Err() == nil {
			err = holds(t.Context(), first, Document(0))
		}
		return err
	})
	for writer := range 3 {
		file := reopen(t, first.path)
		for _, d := range documents(20*writer, 20*writer+20) {
			writing.Go(func() error { return errors.Join(file.Register(ctx, d), holds(ctx, file, d)) })
		}
	}
	err := writing.Wait()
	stop()
	must(t, errors.Join(err, reading.Wait()))
}

func TestDamageGivesNoPanicAndNoWrongRoot(t *testing.T) {
	sound, ctx, all := newFile(t), t.Context(), documents(0, 100)
	must(t, sound.RegisterAll(ctx, all))
	content, _ := os.ReadFile(sound.path)
	used := len(bytes.TrimRight(content, "\x00"))
	random, failures := rand.New(rand.NewPCG(1, 2)), 0
	for i := range 90 {
		damaged, at := bytes.Clone(content[:min(len(content), used+4096)]), random.IntN(used)
		switch i % 3 {
		case 0:
			damaged = damaged[:at+1]
		case 1:
			clear(damaged[at&^4095:][:4096])
		case 2:
			damaged[at] ^= 1
		}
		path := filepath.Join(t.TempDir(), "damaged")
		must(t, os.WriteFile(path, damaged, 0o600))
		file := reopen(t, path)
		for _, d := range all {
			entry, err := file.Lookup(ctx, d.DocHash)
			if err == nil && entry.Root != d.Root {
				t.Fatalf("damage %d gave a wrong root", i)
			} else if err != nil && !errors.Is(err, lemma.ErrNotFound) {
				failures++
			}
		}
		_ = file.Register(ctx, Document(1000)) // it may fail, but must return
	}
	if failures == 0 {
		t.Error("no damage was noticed")
	}
}

func BenchmarkFileRegisterAll(b *testing.B) {
	file, n := newFile(b), 0
	for ; b.Loop(); n += BatchSize {
		b.StopTimer()
		batch := documents(n, n+BatchSize)
		b.StartTimer()
		must(b, file.RegisterAll(b.Context(), batch))
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(n), "ns/document")
}

func BenchmarkFileLookup(b *testing.B) {
	const size = 1 << 20
	file := newFile(b)
	for n := 0; n < size; n += BatchSize {
		must(b, file.RegisterAll(b.Context(), documents(n, n+BatchSize)))
	}
	for b.Loop() {
		must(b, holds(b.Context(), file, Document(rand.IntN(size))))
	}
}
