package output

import (
	"bytes"
	"encoding/csv"
	"encoding/json/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/ipc"
	"github.com/apache/arrow/go/v17/arrow/memory"
	"github.com/apache/arrow/go/v17/parquet/pqarrow"
	"github.com/google/go-cmp/cmp"

	"trailctl/ingest"
	"trailctl/reconcile"
)

type sample struct {
	name, hash string
	line       int64
	time       ingest.Time
	events     []string
	changes    []reconcile.Change
}

var sampleColumns = []Column[sample]{
	Text("name", func(s *sample) string { return s.name }),
	Hash("hash", func(s *sample) string { return s.hash }),
	Changes("changes", func(s *sample) []reconcile.Change { return s.changes }),
	Texts("events", func(s *sample) []string { return s.events }),
	Time("ts", func(s *sample) ingest.Time { return s.time }),
	Integer("line", func(s *sample) int64 { return s.line }),
}

var sampleTable = []sample{
	{name: "検索", hash: "0x0123456789abcdef", line: 7, time: ingest.Time{Millis: 1787717527081, Valid: true}, events: []string{"{}", "b"},
		changes: []reconcile.Change{{Field: "actor", Registered: new("a")}, {Field: "$.x", Found: new("")}}},
	{},
	{name: "a\xff\x1b\u009b\u202e\n", time: ingest.Time{Millis: -1, Valid: true}},
}

const sampleJSON = `{"name":"検索","hash":"0x0123456789abcdef","changes":[{"field":"actor","registered":"a","found":null},{"field":"$.x","registered":null,"found":""}],"events":["{}","b"],"ts":"2026-08-26T04:12:07.081Z","line":7}
{"name":null,"hash":null,"changes":[],"events":[],"ts":null,"line":null}
{"name":"a�\u001b\u009b\u202e\n","hash":null,"changes":[],"events":[],"ts":"1969-12-31T23:59:59.999Z","line":null}
`

func writeAll(s *Set, rows []sample) error {
	w, err := NewWriter(sampleColumns, s.Files...)
	for i := 0; i < len(rows) && err == nil; i++ {
		err = w.Write(&rows[i])
	}
	if err == nil {
		err = w.Close()
	}
	if err == nil {
		err = s.Commit()
	}
	return err
}

func render(t *testing.T, format Format, rows []sample) string {
	name := t.TempDir() + "/out"
	must(t, writeAll(open(t, Request{Paths: []string{name}, Format: string(format)}), rows))
	return read(t, name)
}

func TestTextFormats(t *testing.T) {
	for format, want := range map[Format]string{
		JSONL: sampleJSON,
		CSV: `name,hash,changes,events,ts,line
検索,0x0123456789abcdef,"[{""field"":""actor"",""registered"":""a"",""found"":null},{""field"":""$.x"",""registered"":null,""found"":""""}]","[""{}"",""b""]",2026-08-26T04:12:07.081Z,7
,,,,,
"a\xff\x1b\u009b\u202e
",,,,1969-12-31T23:59:59.999Z,
`,
	} {
		if diff := cmp.Diff(want, render(t, format, sampleTable)); diff != "" {
			t.Errorf("%s: %s", format, diff)
		}
	}
}

func TestTableAlignsWideText(t *testing.T) {
	got := render(t, Table, []sample{{name: "検索する", hash: "0x0123456789abcdef", line: 7}, {name: "\x1b\n"}})
	want := `name      hash         changes  events  ts  line
検索する  0x01234567…  -        -       -   7
\x1b\n    -            -        -       -   -
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if got := strings.Count(render(t, Table, make([]sample, 3*sampleRows)), "\n"); got != 3*sampleRows+1 {
		t.Errorf("a long table has %d lines", got)
	}
}

func TestCSVHoldsNoFormula(t *testing.T) {
	for text, want := range map[string]string{
		"=cmd|'/c calc'!A1": "'=cmd|'/c calc'!A1",
		"+1":                "'+1",
		"-1":                "'-1",
		"@SUM(A1)":          "'@SUM(A1)",
		"＝1":                "'＝1",
		`  "=1`:             `'  "=1`,
		"\t=1":              `\t=1`,
		"\r=1":              `\r=1`,
		"a;=1;b\n@c":        "a;'=1;b\n'@c",
		"a=1; b-c;":         "a=1; b-c;",
	} {
		records, err := csv.NewReader(strings.NewReader(render(t, CSV, []sample{{name: text, hash: text}}))).ReadAll()
		must(t, err)
		if got := records[1][:2]; got[0] != want || got[1] != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

// readBinary reads a table with Arrow's own readers, and returns its column names and JSON Lines.
func readBinary(t *testing.T, format Format, data string) (names []string, lines string) {
	var out bytes.Buffer
	if format == Parquet {
		table, err := pqarrow.ReadTable(t.Context(), strings.NewReader(data), nil, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator)
		must(t, err)
		for r := array.NewTableReader(table, 0); r.Next(); {
			must(t, array.RecordToJSON(r.Record(), &out))
		}
		for _, field := range table.Schema().Fields() {
			names = append(names, field.Name)
		}
		return names, out.String()
	}
	r, err := ipc.NewFileReader(strings.NewReader(data))
	must(t, err)
	for i := range r.NumRecords() {
		record, err := r.Record(i)
		must(t, err)
		must(t, array.RecordToJSON(record, &out))
	}
	for _, field := range r.Schema().Fields() {
		names = append(names, field.Name)
	}
	return names, out.String()
}

type decodedRow struct {
	Name    *string            `json:"name"`
	Hash    *string            `json:"hash"`
	Changes []reconcile.Change `json:"changes"`
	Events  []string           `json:"events"`
	Time    *string            `json:"ts"`
	Line    *int64             `json:"line"`
}

func decode(t *testing.T, lines string) (rows []decodedRow) {
	for line := range strings.Lines(lines) {
		var row decodedRow
		must(t, json.Unmarshal([]byte(line), &row))
		if row.Time != nil {
			*row.Time = strings.Replace(*row.Time, " ", "T", 1)
		}
		rows = append(rows, row)
	}
	return rows
}

func TestBinaryFormatsHoldWhatJSONDoes(t *testing.T) {
	severalBatches := slices.Repeat(append([]sample{{events: []string{strings.Repeat("x", 50_000)}}}, sampleTable...), 100)
	for _, rows := range [][]sample{nil, sampleTable, severalBatches} {
		want := decode(t, render(t, JSONL, rows))
		for _, format := range []Format{Parquet, Arrow} {
			names, lines := readBinary(t, format, render(t, format, rows))
			if diff := cmp.Diff(want, decode(t, lines)); diff != "" {
				t.Errorf("%s, %d rows: %s", format, len(rows), diff)
			}
			if got := strings.Join(names, " "); got != "name hash changes events ts line" {
				t.Errorf("%s has the columns %s", format, got)
			}
		}
	}
}

func BenchmarkRow(b *testing.B) {
	row := sampleTable[0]
	row.name, row.hash = "run_saved_search", "0x"+strings.Repeat("0123456789abcdef", 4)
	for _, format := range tableFormats {
		b.Run(string(format), func(b *testing.B) {
			w, err := NewWriter(sampleColumns, open(b, Request{Paths: []string{os.DevNull}, Format: string(format)}).Files...)
			for err == nil && b.Loop() {
				err = w.Write(&row)
			}
			must(b, err)
		})
	}
}
