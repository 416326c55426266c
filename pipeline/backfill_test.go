package pipeline_test

import (
	"bytes"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/memory"
	"github.com/apache/arrow/go/v17/parquet/pqarrow"

	"trailctl/ingest"
	"trailctl/internal/trail"
	"trailctl/pipeline"
	"trailctl/seal"
)

func readySite(t *testing.T) *site {
	s := newSite(t)
	s.check(s.init())
	return s
}

func TestOnlyNewCallsAreAdded(t *testing.T) {
	const untimed = `{"server":"s","tool":"t","args":{}}` + "\n"
	twin := calls(3, 4)
	for name, nights := range map[string][]struct {
		logs  []string
		added int64
	}{
		"the same export":          {{[]string{calls(0, 1500)}, 1500}, {[]string{calls(0, 1500)}, 0}},
		"overlapping exports":      {{[]string{calls(0, 1500)}, 1500}, {[]string{calls(1000, 2100)}, 600}, {[]string{calls(0, 2101)}, 1}},
		"overlap within one night": {{[]string{calls(0, 6), calls(4, 9), calls(0, 10)}, 10}},
		"a gap filled":             {{[]string{calls(0, 3) + calls(7, 9)}, 5}, {[]string{calls(0, 9)}, 4}},
		"twins take the larger count": {
			{[]string{twin + twin}, 2}, {[]string{twin}, 0}, {[]string{twin + twin + twin, twin + twin}, 1}, {[]string{twin, twin + twin + twin + twin}, 1},
		},
		"no time, in another file": {{[]string{untimed}, 1}, {[]string{calls(0, 1) + untimed}, 2}},
	} {
		t.Run(name, func(t *testing.T) {
			s := readySite(t)
			for i, night := range nights {
				if got := s.backfill(night.logs...); got.Added != night.added || got.Added+got.Known != got.Read || got.Checkpoint != i+1 {
					t.Errorf("night %d: %+v, want %d added", i+1, got, night.added)
				}
			}
		})
	}
}

func TestALogWithNoTimes(t *testing.T) {
	const call = `{"server":"s","tool":"t","args":{}}` + "\n"
	s := readySite(t)
	read := func(name string, calls int, added int64, doubt bool) {
		t.Helper()
		path := filepath.Join(s.dir, name)
		s.check(os.WriteFile(path, []byte(strings.Repeat(call, calls)), 0o600))
		opts := s.options("")
		opts.Inputs, opts.CheckpointOnly = []ingest.Input{{Name: path}}, true
		got, err := pipeline.Backfill(context.Background(), opts)
		s.check(err)
		if got.Added != added || (len(got.Reasons) > 0) != doubt {
			t.Errorf("%d calls in %s: %d added, want %d; %q", calls, name, got.Added, added, got.Reasons)
		}
	}
	read("log", 1, 1, false)
	read("log", 2, 1, false)  // grown
	read("copy", 2, 0, false) // the same bytes
	if runtime.GOOS == "linux" {
		s.check(os.Rename(filepath.Join(s.dir, "log"), filepath.Join(s.dir, "log.1")))
		read("log.1", 3, 1, false) // rotated, and grown
	}
	read("another", 5, 5, true)
}

func TestLargeEventsAndSeveralSegments(t *testing.T) {
	if testing.Short() {
		t.Skip("takes a few seconds")
	}
	s := readySite(t)
	large := strings.ReplaceAll(calls(0, 3), "classified", strings.Repeat("x", trail.PackBytes*2/3))
	log := large + calls(3, trail.SegmentEntries+3)
	s.backfill(log)
	s.holdsExactly(log)
}

func TestBadInputLeavesTheVaultAsItWas(t *testing.T) {
	s := readySite(t)
	s.backfill(calls(0, 3))
	before := s.files()
	_, err := pipeline.Backfill(context.Background(), s.options(calls(3, 1500), calls(0, 1)+`{"ts":"2026-08-26 04:12:07 IST","tool":"t"}`+"\n"))
	if err == nil || !strings.Contains(err.Error(), string(filepath.Separator)+"1") || !strings.Contains(err.Error(), "IST") {
		t.Errorf("error: %v", err)
	}
	if !maps.EqualFunc(before, s.files(), bytes.Equal) {
		t.Error("the vault changed")
	}
}

func TestUnfinishedRunsAreSetAside(t *testing.T) {
	s := readySite(t)
	for _, folder := range []string{"staging", "runs/000001"} {
		s.check(os.MkdirAll(filepath.Join(s.vault, folder), 0o700))
		s.check(os.WriteFile(filepath.Join(s.vault, folder, "0001.parquet"), []byte("keep me"), 0o600))
	}
	result := s.backfill(calls(0, 3))
	if len(result.SetAside) != 2 {
		t.Fatalf("set aside: %q", result.SetAside)
	}
	for _, folder := range result.SetAside {
		if got := s.files()[filepath.Join(folder, "0001.parquet")]; string(got) != "keep me" {
			t.Errorf("%s holds %q", folder, got)
		}
	}
	s.holdsExactly(calls(0, 3))
}

func TestDamagedBlockStopsABackfillThatNeedsIt(t *testing.T) {
	s := readySite(t)
	s.backfill(calls(0, 3))
	path := filepath.Join(s.vault, "runs/000001/0001.parquet")
	segment := s.files()[path]
	clear(segment[4 : len(segment)/2])
	s.check(os.WriteFile(path, segment, 0o600))
	s.backfill(calls(3, 6))
	if _, err := pipeline.Backfill(context.Background(), s.options(calls(0, 9))); !errors.Is(err, pipeline.ErrDamaged) {
		t.Errorf("error: %v", err)
	}
}

func TestLostFilesStopEveryBackfillAndStatus(t *testing.T) {
	for _, name := range []string{"0001.parquet", "0001.events", "events/0001.parquet", "events/0001.events"} {
		for _, lose := range []func(string) error{os.Remove, func(path string) error { return os.Truncate(path, 10) }} {
			s := readySite(t)
			s.backfill(calls(0, 3) + ping(3))
			s.backfill(calls(4, 6))
			s.check(lose(filepath.Join(s.vault, "runs/000001", name)))
			_, backfillErr := pipeline.Backfill(context.Background(), s.options(calls(100, 101)))
			_, statusErr := pipeline.Status(pipeline.StatusOptions{Vault: s.vault})
			if !errors.Is(backfillErr, pipeline.ErrDamaged) || !errors.Is(statusErr, pipeline.ErrDamaged) {
				t.Errorf("%s: backfill says %v, and status %v", name, backfillErr, statusErr)
			}
		}
	}
}

func TestVaultKeepsNoSecret(t *testing.T) {
	s := readySite(t)
	opts := s.options(calls(0, 20) + ping(20))
	_, err := pipeline.Backfill(context.Background(), opts)
	s.check(err)
	if !bytes.Contains(s.receipts(), []byte("hunter-7")) {
		t.Fatal("the key does not open the arguments")
	}
	for path, content := range s.files() {
		for _, secret := range []string{"hunter", "password", "classified", s.key().Hex(), opts.Upload.APIKey} {
			if bytes.Contains(content, []byte(secret)) {
				t.Errorf("%s holds %s", path, secret)
			}
		}
		for _, private := range []string{path, filepath.Dir(path), s.vault + ".key"} {
			if info, err := os.Stat(private); err != nil || info.Mode().Perm()&0o077 != 0 && runtime.GOOS != "windows" {
				t.Errorf("%s is not private: %v", private, err)
			}
		}
	}
}

func TestCallsPerKey(t *testing.T) {
	for perKey, want := range map[int]int{0: 1, 1: 10, 4: 3} {
		s := readySite(t)
		opts := s.options(calls(0, 10))
		opts.CallsPerKey = perKey
		_, err := pipeline.Backfill(context.Background(), opts)
		s.check(err)
		keys, nonces, randomness := map[string]bool{}, map[string]bool{}, map[string]bool{}
		for line := range bytes.Lines(s.receipts()) {
			var r trail.Receipt
			s.check(json.Unmarshal(line, &r))
			keys[string(r.Ciphertext[:33])], nonces[string(r.Ciphertext[33:45])], randomness[string(r.Randomness)] = true, true, true
		}
		if len(keys) != want || len(nonces) != 10 || len(randomness) != 10 {
			t.Errorf("%d calls a key: %d keys, %d nonces, %d randomness", perKey, len(keys), len(nonces), len(randomness))
		}
	}
}

func TestArrowReadsTheVault(t *testing.T) {
	s := readySite(t)
	s.backfill(calls(0, 1030) + `{"tool":"bare"}` + "\n")
	file := bytes.NewReader(s.files()[filepath.Join(s.vault, "runs/000001/0001.parquet")])
	table, err := pqarrow.ReadTable(context.Background(), file, nil, pqarrow.ArrowReadProperties{BatchSize: 2000}, memory.DefaultAllocator)
	s.check(err)
	reader := array.NewTableReader(table, 2000)
	if !reader.Next() || reader.Record().NumRows() != 1031 {
		t.Fatalf("read %d rows", table.NumRows())
	}
	cell := func(name string, row int) any {
		return reader.Record().Column(table.Schema().FieldIndices(name)[0]).GetOneForMarshal(row)
	}
	got := fmt.Sprintln(cell("ts", 1029), cell("server", 1029), cell("outcome", 1029), cell("line", 1029), cell("ts", 1030), cell("server", 1030), cell("tool", 1030))
	if want := "2026-08-25 23:37:09Z s1 ok 1030 <nil> <nil> bare\n"; got != want {
		t.Errorf("got %s want %s", got, want)
	}
	sealed := cell("sealed", 1029).([]byte)
	record, err := seal.NewOpener(s.key()).Open(sealed)
	s.check(err)
	if docHash := seal.HashDocument(sealed); !bytes.Equal(docHash[:], cell("docHash", 1029).([]byte)) ||
		!strings.Contains(string(record), fmt.Sprintf(`"argsHash":%q,"outcome":"ok","eventHash":"0x%x"`, cell("argsHash", 1029), cell("eventHash", 1029))) {
		t.Errorf("the columns disagree with the sealed record %s", record)
	}
}
