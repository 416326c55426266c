package main

import (
	"bytes"
	"encoding/csv"
	"encoding/json/v2"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/ipc"
	"github.com/apache/arrow/go/v17/arrow/memory"
	"github.com/apache/arrow/go/v17/parquet/pqarrow"
	"github.com/tidwall/gjson"
)

const (
	hostileTool     = "=cmd|' /C calc'!A0"
	hostileActor    = "</script><img src=x>\x1b[2J\u009b\u202e\nintact forged"
	hostileArgument = "sealed-away " + hostileTool + hostileActor
)

var evidenceFiles = []string{"a.txt", "a.csv", "a.jsonl", "a.parquet", "a.arrow", "a.html"}

// newHostileLab has a vault of hostile calls, and a log in which one was edited and one deleted.
func newHostileLab(t *testing.T) *lab {
	l := newLab(t)
	event := func(i int, argument string) string {
		quote := func(s string) []byte { quoted, _ := json.Marshal(s); return quoted }
		return fmt.Sprintf(`{"ts":%q,"server":"s","tool":%s,"actor":%s,"args":{"q":%s},"outcome":"ok"}`,
			stamp(l.at(i)), quote(hostileTool), quote(hostileActor), quote(argument))
	}
	l.backfill([]string{event(0, hostileArgument), event(100, ""), event(200, hostileArgument)})
	l.write("log", []string{event(0, "sealed-away too"), event(100, "")})
	return l
}

func (l *lab) evidenceArgs(flags ...string) []string {
	return append([]string{"reconcile", "--vault", "vault", "--registry", l.registry.URL, "--rate", "5000", "log"}, flags...)
}

// everyFormat returns the text of each output by name. The binary ones come as JSON Lines.
func (l *lab) everyFormat(flags ...string) map[string]string {
	args := append(l.evidenceArgs(flags...), "--force", "--summary", "summary.json")
	for _, name := range evidenceFiles {
		args = append(args, "--out", name)
	}
	texts := map[string]string{"stderr": l.must(exitTampered, args...).stderr, "summary.json": l.read("summary.json")}
	for _, name := range evidenceFiles {
		texts[name] = l.read(name)
	}

	var lines bytes.Buffer
	table, err := pqarrow.ReadTable(l.Context(), strings.NewReader(texts["a.parquet"]), nil, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator)
	l.check(err)
	for records := array.NewTableReader(table, 0); records.Next(); {
		l.check(array.RecordToJSON(records.Record(), &lines))
	}
	texts["a.parquet"] = lines.String()

	lines.Reset()
	file, err := ipc.NewFileReader(strings.NewReader(texts["a.arrow"]))
	l.check(err)
	record, err := file.Record(0)
	l.check(err)
	l.check(array.RecordToJSON(record, &lines))
	texts["a.arrow"] = lines.String()
	return texts
}

func TestEvidenceKeepsHostileTextAsText(t *testing.T) {
	l := newHostileLab(t)
	texts := l.everyFormat("--key", "vault.key")

	for _, name := range []string{"a.jsonl", "a.parquet", "a.arrow"} {
		modified, missing, _ := strings.Cut(texts[name], "\n")
		for _, value := range [][2]string{
			{gjson.Get(modified, "tool").Str, hostileTool},
			{gjson.Get(missing, "actor").Str, hostileActor},
			{gjson.Parse(gjson.Get(modified, `changes.#(field=="$.args.q").registered`).Str).Str, hostileArgument},
			{gjson.Get(gjson.Get(missing, "original.0").Str, "args.q").Str, hostileArgument},
		} {
			if value[0] != value[1] {
				t.Errorf("%s: got %q, want %q", name, value[0], value[1])
			}
		}
	}
	for _, name := range []string{"stderr", "summary.json", "a.txt", "a.csv", "a.jsonl", "a.html"} {
		if strings.ContainsAny(texts[name], "\x1b\u009b\u202e") {
			t.Errorf("%s holds a character that a terminal acts on", name)
		}
	}
	if strings.Contains(texts["a.txt"], "\nintact forged") {
		t.Error("a newline forged a row of the terminal report")
	}
	if page := texts["a.html"]; strings.Contains(page, "<img") || strings.Count(page, "</script>") != 2 {
		t.Error("log text reached the page as markup")
	}
	rows, err := csv.NewReader(strings.NewReader(texts["a.csv"])).ReadAll()
	l.check(err)
	if len(rows) != 3 || rows[1][3] != "'"+hostileTool {
		t.Errorf("the CSV has the rows %q", rows)
	}
}

func TestEvidenceShowsArgumentsOnlyWithTheKey(t *testing.T) {
	l := newHostileLab(t)
	for name, text := range l.everyFormat("--all") {
		if strings.Contains(text, "sealed-away") {
			t.Errorf("%s shows an argument without --key", name)
		}
	}
	for name, text := range l.everyFormat("--key", "vault.key") {
		if shown := strings.Contains(text, "sealed-away"); shown != strings.HasPrefix(name, "a.") {
			t.Errorf("%s shows an argument with --key: %v", name, shown)
		}
	}
}

func TestClosedPipeKeepsTheExitCode(t *testing.T) {
	l := newHostileLab(t)
	r, w, err := os.Pipe()
	l.check(err)
	defer w.Close()
	l.check(r.Close())
	for _, format := range []string{"table", "csv", "jsonl", "parquet", "arrow", "html"} {
		var stderr strings.Builder
		cmd := l.command(l.evidenceArgs("--format", format)...)
		cmd.Stdout, cmd.Stderr = w, &stderr
		if err := cmd.Run(); cmd.ProcessState.ExitCode() != exitTampered || strings.Contains(stderr.String(), "cannot write") {
			t.Errorf("%s: %v: %s", format, err, &stderr)
		}
	}
}
