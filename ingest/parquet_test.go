package ingest_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v17/arrow/memory"
	"github.com/apache/arrow/go/v17/parquet/pqarrow"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/parquet-go/parquet-go"

	"trailctl/ingest"
)

func saved(t testing.TB, opts ingest.Options, results ...result) string {
	t.Helper()
	var out bytes.Buffer
	w := ingest.NewParquetWriter(&out, opts)
	var sources []ingest.Source
	for _, r := range results {
		same(t, w.Write(r.Name, ingest.Batch{Calls: r.calls, Others: r.others}), nil)
		sources = append(sources, r.Source)
	}
	same(t, w.Close(sources), nil)
	return out.String()
}

// sameAfterParquet checks that Parquet gives the entries back with no options. Only their lines change, to rows.
func sameAfterParquet(t testing.TB, want result, opts ingest.Options) {
	t.Helper()
	got := read(t, saved(t, opts, want))
	places := cmpopts.IgnoreFields(ingest.Event{}, "Line", "Offset")
	if diff := cmp.Diff(slices.Concat(want.calls, want.others), slices.Concat(got.calls, got.others), places); diff != "" {
		t.Errorf("(-want +got)\n%.3000s", diff)
	}
	same(t, got.Whole(), want.Whole())
}

func mixedLog() string {
	return lines(append(timed([]string{response(9, "lone"), request(1, "a"), response(1, "A"), plain("\xff")[:70], request(2, "b")}), plain("t"), `{"tool":"untimed"}`)...)
}

func TestParquetIsValidInput(t *testing.T) {
	want := read(t, mixedLog())
	sameAfterParquet(t, want, ingest.Options{})
	sameAfterParquet(t, read(t, ""), ingest.Options{})
	sameAfterParquet(t, read(t, lines(plain("t"))+`{"cut`), ingest.Options{})

	text, path := saved(t, ingest.Options{}, want), filepath.Join(t.TempDir(), "calls")
	same(t, os.WriteFile(path, []byte(text), 0o600), nil)
	for _, in := range []ingest.Input{{Name: path}, input(gzipped(text))} {
		got, err := tryRead(t, in, ingest.Options{})
		same(t, err, nil)
		same(t, got.records(), want.records())
	}

}

func TestArrowReadsTheParquet(t *testing.T) {
	events := []string{plain("t"), `{"tool":"u"}`}
	text := saved(t, ingest.Options{}, read(t, lines(events...)))
	table, err := pqarrow.ReadTable(t.Context(), strings.NewReader(text), nil, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator)
	if err != nil {
		t.Fatal(err)
	}
	defer table.Release()
	for name, want := range map[string]string{
		"ts": "[1787745600000 (null)]", "server": `["s" (null)]`, "resultHash": "[(null) (null)]", "line": "[1 2]",
		"event": fmt.Sprintf("%q", events), "response": "[(null) (null)]",
	} {
		same(t, table.Column(table.Schema().FieldIndices(name)[0]).Data().Chunk(0).String(), want)
	}
}

func TestParquetIsHashedAfresh(t *testing.T) {
	r := read(t, lines(plain("a"), plain("b"), plain("c")))
	r.calls[0].Request.Raw = []byte(plain("edited"))
	r.calls[1].Record.Tool = "edited"
	got := read(t, saved(t, ingest.Options{}, r))
	same(t, got.records(), read(t, lines(plain("edited"), plain("b"), plain("c"))).records())
	same(t, len(got.Incomplete), 2)
	says(t, got.Incomplete, "line 2: the row's columns disagree with its events")
}

func TestParquetKeepsItsFilesApart(t *testing.T) {
	first, second := read(t, lines(plain("a"), plain("b"))), read(t, lines(plain("b"), plain("b")))
	second.Name = "second"
	var got []string
	_, err := ingest.Read(t.Context(), input(saved(t, ingest.Options{}, first, second)), ingest.Options{}, func(b ingest.Batch) error {
		for _, c := range b.Calls {
			got = append(got, b.File+" "+c.Record.Tool)
		}
		return nil
	})
	same(t, err, nil)
	same(t, got, []string{"log a", "log b", "second b", "second b"})
}

func TestForeignParquetIsRefused(t *testing.T) {
	var out bytes.Buffer
	same(t, parquet.Write(&out, []struct{ Tool string }{{"t"}}), nil)
	refused(t, input(out.String()), ingest.Options{}, `log: this Parquet file cannot be read: it has no column "event"`)
	refused(t, input("PAR1 and nothing more"), ingest.Options{}, "not well-formed")
}

// Whatever is done to the file, Read gives an error or calls that match their events.
func FuzzParquet(f *testing.F) {
	text := saved(f, ingest.Options{}, read(f, mixedLog()))
	for at := 0; at < len(text); at += 41 {
		f.Add(at, []byte{0xff, 0xff, 0x7f})
	}
	f.Fuzz(func(t *testing.T, at int, patch []byte) {
		damaged := []byte(text)
		copy(damaged[uint(at)%uint(len(damaged)):], patch)
		_, _ = tryRead(t, input(string(damaged)), ingest.Options{})
	})
}
