package vault

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"runtime/metrics"
	"strings"
	"syscall"
	"testing"

	"trailctl/internal/event"
	"trailctl/internal/trail"
	"trailctl/seal"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// store makes a vault with one run of one block.
func store(t testing.TB, calls []trail.Entry) *Folder {
	path := filepath.Join(t.TempDir(), "vault")
	holder := must(seal.GenerateKey()).Public()
	must(0, Create(path, Settings{Format: trail.Format, Trail: trail.NewID(), Holder: holder}))
	v := must(Open(path))
	t.Cleanup(v.Close)
	w := must(v.NewRun())
	defer w.Close()
	must(0, w.Add(calls, []byte("events"), 6))
	must(w.Commit(trail.Manifest{Holder: holder}, nil))
	return v
}

// readBlock opens the vault afresh, and reads its first block.
func readBlock(stored *Folder) ([]trail.Entry, error) {
	v, err := Open(stored.Name())
	if err != nil {
		return nil, err
	}
	defer v.Close()
	if err := v.CheckPresent(); err != nil || v.Last() == 0 {
		return nil, cmp.Or(err, ErrNoVault)
	}
	blocks, err := v.Head().Segments()[0].Blocks()
	if err != nil {
		return nil, v.Head().Damaged(err)
	}
	return blocks[0].ReadSealed()
}

// randomCalls leaves each column all null, all set, or mixed.
func randomCalls(random *rand.Rand, n int) []trail.Entry {
	calls := make([]trail.Entry, n)
	fill := func(set func(*trail.Entry)) {
		share := random.IntN(3)
		for i := range calls {
			if random.IntN(2) < share {
				set(&calls[i])
			}
		}
	}
	text := func() string {
		return strings.Repeat("é", random.IntN(3)*250) + fmt.Sprint(random.IntN(1<<random.IntN(12)))
	}
	moment := func() event.Time { return event.At(random.Int64N(1<<47) >> random.IntN(48)) }
	for i := range calls {
		calls[i].Request.Hash[random.IntN(32)] = 1
	}
	fill(func(c *trail.Entry) { c.Request.Time = moment() })
	fill(func(c *trail.Entry) {
		c.Record.Server, c.Record.Outcome, c.Stream = text(), event.Denied, event.Stream{Host: text(), Source: text()}
	})
	fill(func(c *trail.Entry) { c.Record.Tool, c.Record.ArgsHash, c.Subject = text(), text(), text() })
	fill(func(c *trail.Entry) { c.Record.Actor, c.ID, c.File, c.Method = text(), text(), text(), text() })
	fill(func(c *trail.Entry) {
		c.Randomness[30], c.Root[3], c.Session, c.Role = 2, 3, random.Uint64(), event.Unanswered
	})
	fill(func(c *trail.Entry) {
		c.Response = event.Event{Hash: event.Hash{1}, Time: moment(), TimeOrigin: event.FromContainer, Part: 3, Line: 9, CutHash: &event.Hash{7}}
	})
	fill(func(c *trail.Entry) {
		c.Request.Line, c.Request.Context = random.Int64N(math.MaxInt64), event.Context{{Transport: event.Splunk, Host: text(), Clock: moment()}}
	})
	fill(func(c *trail.Entry) {
		c.Origins, c.Of = event.Origins{Server: event.FromOptions, Actor: event.FromSession}, trail.Ref{Run: 1, Seq: 5, Half: 1}
	})
	for i := range calls {
		c := &calls[i]
		c.Record.Time, c.Record.EventHash, c.Record.ResultHash = c.Request.Time, c.Request.Hash, c.Response.Hash
		c.Seq, c.Sealed = int64(i), []byte(text())
		c.DocHash = seal.HashDocument(c.Sealed)
		c.Pack(nil)
		c.Leaf = c.ComputeLeaf(trail.Format)
	}
	return calls
}

func TestCallsComeBackAsStored(t *testing.T) {
	if testing.Short() {
		t.Skip("takes a few seconds")
	}
	random := rand.New(rand.NewPCG(1, 1))
	for i := range 90 {
		calls := randomCalls(random, []int{1, 2 + random.IntN(200), trail.BlockEntries}[i%3])
		if got, err := readBlock(store(t, calls)); err != nil || !reflect.DeepEqual(got, calls) {
			t.Fatalf("block %d, of %d calls, came back otherwise: %v", i, len(calls), err)
		}
	}
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// survives demands the stored calls or ErrDamaged, at a modest cost in memory.
func survives(t *testing.T, v *Folder, calls []trail.Entry, file string, content []byte) {
	must(0, os.WriteFile(v.dir.Path(file), content, 0o600))
	before := allocated()
	got, err := readBlock(v)
	if used := allocated() - before; used > 256<<20 || !errors.Is(err, ErrDamaged) && !reflect.DeepEqual(got, calls) {
		t.Fatalf("%s: allocated %d bytes, and gave %d calls and %v", file, used, len(got), err)
	}
}

func TestHostileFiles(t *testing.T) {
	if testing.Short() {
		t.Skip("takes a few seconds")
	}
	calls := randomCalls(rand.New(rand.NewPCG(7, 7)), 3)
	v := store(t, calls)
	for _, name := range []string{"0001.parquet", "0001.index.json", ManifestFile, CheckpointFile} {
		file := runDir(1) + "/" + name
		sound := must(os.ReadFile(v.dir.Path(file)))
		for i := 0; i < len(sound); i += 1 + len(sound)/2500 {
			huge := []byte{0xfe, 0xff, 0xff, 0xff, 0x07} // as a count or a length
			content := bytes.Clone(sound)
			copy(content[i:], huge)
			survives(t, v, calls, file, content)
		}
		survives(t, v, calls, file, sound)
	}
}

func FuzzSegment(f *testing.F) {
	calls := randomCalls(rand.New(rand.NewPCG(7, 7)), 3)
	v := store(f, calls)
	file := runDir(1) + "/0001.parquet"
	f.Add(must(os.ReadFile(v.dir.Path(file))))
	f.Fuzz(func(t *testing.T, content []byte) { survives(t, v, calls, file, content) })
}

func TestLinksLeadNowhere(t *testing.T) {
	for _, name := range []string{runDir(1) + "/0001.parquet", runDir(1) + "/" + ManifestFile, runDir(1), runsDir} {
		v := store(t, randomCalls(rand.New(rand.NewPCG(1, 1)), 1))
		outside := filepath.Join(t.TempDir(), "outside")
		must(0, os.Rename(v.dir.Path(name), outside))
		_ = os.Symlink(outside, v.dir.Path(name)) // Wine reports success, and makes none
		if _, err := os.Readlink(v.dir.Path(name)); err != nil {
			t.Skip("this system has no symbolic links")
		}
		if _, err := readBlock(v); !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrNoVault) {
			t.Errorf("%s was followed out of the vault: %v", name, err)
		}
	}
	v, outside := store(t, randomCalls(rand.New(rand.NewPCG(1, 1)), 1)), t.TempDir()
	must(0, os.Symlink(outside, v.dir.Path(stateDir)))
	if err := WriteState(v, "state.json", 1); err == nil || len(must(os.ReadDir(outside))) > 0 {
		t.Errorf("wrote outside the vault: %v", err)
	}
}

func TestNewerFormatIsRefusedByName(t *testing.T) {
	path := t.TempDir()
	must(0, os.WriteFile(filepath.Join(path, settingsFile), []byte(`{"format":3,"trail":{"new":"shape"}}`), 0o600))
	if _, err := Open(path); err == nil || errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), "format 3") {
		t.Errorf("error: %v", err)
	}
}

// failingSettings is a store on a disk that cannot read the settings just now.
type failingSettings struct{ Store }

func (failingSettings) Settings() ([]byte, error) {
	return nil, &fs.PathError{Op: "read", Path: settingsFile, Err: syscall.EIO}
}

func TestFailureToReadTheSettingsIsNoDamage(t *testing.T) {
	stored := store(t, randomCalls(rand.New(rand.NewPCG(1, 1)), 1))
	v, err := Read(failingSettings{must(Open(stored.Name())).Store()})
	if err == nil {
		defer v.Close()
		err = v.CheckChain()
	}
	if !errors.Is(err, syscall.EIO) || errors.Is(err, ErrDamaged) {
		t.Errorf("error: %v", err)
	}
}

func TestLocksFollowNoLink(t *testing.T) {
	v, outside := store(t, randomCalls(rand.New(rand.NewPCG(1, 1)), 1)), t.TempDir()
	for _, name := range []string{copyLock, replicaLock} {
		_ = os.Symlink(filepath.Join(outside, name), v.dir.Path(name)) // Wine reports success, and makes none
		if _, err := os.Readlink(v.dir.Path(name)); err != nil {
			t.Skip("this system has no symbolic links")
		}
	}
	pruneErr := v.Prune(t.Context(), 0)
	unlock, lockErr := v.LockReplica(t.Context())
	if lockErr == nil {
		unlock()
	}
	if made := must(os.ReadDir(outside)); pruneErr == nil || lockErr == nil || len(made) > 0 {
		t.Errorf("made %v outside the vault: %v, %v", made, pruneErr, lockErr)
	}
}
