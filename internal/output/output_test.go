package output

import (
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

var tableFormats = []Format{Table, CSV, JSONL, Parquet, Arrow}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, r Request) *Set {
	t.Helper()
	r.Formats = tableFormats
	s, err := Open(r)
	must(t, err)
	t.Cleanup(s.Discard)
	return s
}

func read(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	must(t, err)
	return string(data)
}

func wantFolder(t *testing.T, want ...string) {
	t.Helper()
	if got, _ := filepath.Glob("*"); !slices.Equal(got, want) {
		t.Errorf("the folder holds %q, want %q", got, want)
	}
}

// swap replaces a standard stream for the length of a test.
func swap(t *testing.T, stream **os.File, file *os.File) {
	old := *stream
	*stream = file
	t.Cleanup(func() { *stream = old; file.Close() })
}

func TestFormatChoice(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, c := range []struct {
		paths, flag string
		want        []Format
	}{
		{"", "", []Format{Table}},
		{"", "JSONL", []Format{JSONL}},
		{"a.CSV a.ndjson a.parquet a.feather a.txt", "", []Format{CSV, JSONL, Parquet, Arrow, Table}},
		{"a.txt", "csv", []Format{CSV}},
		{"- a.csv a.out", "jsonl", []Format{JSONL, CSV, JSONL}},
		{os.DevNull + " " + os.DevNull, "", []Format{Table, Table}},
	} {
		var got []Format
		for _, f := range open(t, Request{Paths: strings.Fields(c.paths), Format: c.flag}).Files {
			got = append(got, f.Format)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%q with --format %q gives %v, want %v", c.paths, c.flag, got, c.want)
		}
	}
}

func TestRefusalsLeaveNothingBehind(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.MkdirAll("vault/runs", 0o700))
	must(t, os.WriteFile("old.csv", []byte("old"), 0o600))
	must(t, os.Link("old.csv", "twin.csv"))
	must(t, os.WriteFile("vault/key", []byte(strings.Repeat("1a", 32)+"\n"), 0o600))
	stdin, err := os.Open("old.csv")
	must(t, err)
	swap(t, &os.Stdin, stdin)
	for _, c := range []struct {
		request Request
		want    string
	}{
		{Request{Paths: []string{"old.csv"}}, "old.csv already exists"},
		{Request{Summary: "vault/key", Force: true}, "holds a private key"},
		{Request{Summary: "old.csv"}, "--force"},
		{Request{Paths: []string{"old.csv"}, Force: true, Inputs: []string{"./old.csv"}}, "would change the input"},
		{Request{Paths: []string{"twin.csv"}, Force: true, Inputs: []string{"old.csv"}}, "would change the input"},
		{Request{Paths: []string{"old.csv"}, Force: true, Inputs: []string{"-"}}, "would change the input"},
		{Request{Paths: []string{"vault/runs/a.csv"}, Inputs: []string{"vault"}}, "would change the input vault"},
		{Request{Paths: []string{"a.csv", "vault/../a.csv"}}, "two outputs"},
		{Request{Paths: []string{"-"}, Summary: "-"}, "two outputs go to standard output"},
		{Request{Paths: []string{"a.xlsx"}}, "add --format"},
		{Request{Paths: []string{"a.html"}}, `format "html"`},
		{Request{Paths: []string{"a.csv"}, Format: "xml"}, `format "xml"`},
		{Request{Paths: []string{"nowhere/a.csv"}}, "no folder nowhere"},
		{Request{Paths: []string{"vault"}, Force: true}, "is a folder"},
		{Request{Paths: []string{""}}, "empty name"},
	} {
		c.request.Formats = tableFormats
		c.request.Paths = append([]string{"first.csv"}, c.request.Paths...)
		if _, err := Open(c.request); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v, want %q", c.request, err, c.want)
		}
	}
	wantFolder(t, "old.csv", "twin.csv", "vault")
}

func TestOnlyCommitReplacesAFile(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.WriteFile("a.csv", []byte("old"), 0o644))
	start := func() *Set {
		s := open(t, Request{Paths: []string{"a.csv", "b.csv"}, Summary: os.DevNull, Force: true})
		_, err := io.WriteString(s.Files[0], "new")
		must(t, errors.Join(err, s.Files[0].Flush()))
		return s
	}
	start().Discard()
	wantFolder(t, "a.csv")
	if got := read(t, "a.csv"); got != "old" {
		t.Errorf("a failed run left %q", got)
	}

	s := start()
	must(t, s.Commit())
	s.Discard()
	wantFolder(t, "a.csv", "b.csv")
	if size, sum := s.Files[0].Written(); read(t, "a.csv") != "new" || size != 3 || sum != sha256.Sum256([]byte("new")) {
		t.Errorf("wrote %q, and reported %d bytes with hash %v", read(t, "a.csv"), size, sum)
	}
	if info, _ := os.Stat("a.csv"); runtime.GOOS != "windows" && info.Mode() != 0o600 {
		t.Errorf("mode %v", info.Mode())
	}
}

func TestFileMadeDuringTheRunIsKept(t *testing.T) {
	t.Chdir(t.TempDir())
	s := open(t, Request{Paths: []string{"a.csv", "b.csv"}})
	must(t, os.WriteFile("b.csv", []byte("theirs"), 0o600))
	if err := s.Commit(); err == nil || read(t, "b.csv") != "theirs" {
		t.Errorf("got %v and %q", err, read(t, "b.csv"))
	}
	s.Discard()
	wantFolder(t, "b.csv")
}

func TestStandardOutputAppendedToAnInput(t *testing.T) {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	swap(t, &os.Stdout, log)
	if _, err := Open(Request{Formats: tableFormats, Inputs: []string{log.Name()}}); err == nil {
		t.Error("accepted")
	}
}

func TestClosedPipe(t *testing.T) {
	t.Chdir(t.TempDir())
	r, w, err := os.Pipe()
	must(t, errors.Join(err, r.Close()))
	swap(t, &os.Stdout, w)
	rows := slices.Repeat(sampleTable, 2000)
	if err := writeAll(open(t, Request{Format: "jsonl"}), rows); !errors.Is(err, ErrAbandoned) {
		t.Errorf("with no other output: got %v", err)
	}
	must(t, writeAll(open(t, Request{Paths: []string{"a.jsonl", "-"}, Format: "jsonl"}), rows))
	if got := strings.Count(read(t, "a.jsonl"), "\n"); got != len(rows) {
		t.Errorf("the file beside the pipe has %d rows of %d", got, len(rows))
	}
}
