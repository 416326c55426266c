package ingest_test

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json/jsontext"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"trailctl/ingest"
)

type result struct {
	ingest.Source
	calls  []ingest.Call
	others []ingest.Call
}

func input(text string) ingest.Input {
	return ingest.Input{Name: "log", Size: int64(len(text)), Reader: strings.NewReader(text)}
}

// tryRead reads an input, and checks what must hold of every input.
func tryRead(t testing.TB, in ingest.Input, opts ingest.Options) (r result, err error) {
	t.Helper()
	r.Source, err = ingest.Read(t.Context(), in, opts, func(b ingest.Batch) error {
		r.calls, r.others = append(r.calls, b.Calls...), append(r.others, b.Others...)
		return nil
	})
	if err != nil {
		return r, err
	}
	if r.Events != r.Calls+r.Paired+r.Others+r.Skipped || r.Calls != int64(len(r.calls)) || r.Others+r.Skipped != int64(len(r.others)) {
		t.Fatalf("the counts do not add up: %+v", r.Source)
	}
	for _, c := range slices.Concat(r.calls, r.others) {
		if c.Record.EventHash != hashOf(c.Request.Raw) || c.Record.ResultHash != hashOf(c.Response.Raw) || c.Request.Raw == nil && c.Response.Raw == nil {
			t.Fatalf("the hashes are not those of the events: %+v", c)
		}
		var again ingest.Record
		if err := again.UnmarshalJSON(c.Record.AppendJSON(nil)); err != nil || again != c.Record {
			t.Fatalf("%+v reads back as %+v, %v", c.Record, again, err)
		}
	}
	return r, nil
}

func read(t testing.TB, text string, opts ...ingest.Options) result {
	t.Helper()
	r, err := tryRead(t, input(text), append(opts, ingest.Options{})[0])
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func refused(t *testing.T, in ingest.Input, opts ingest.Options, want string) {
	t.Helper()
	if _, err := tryRead(t, in, opts); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}

// hashOf is the specified hash, computed without the package's own scanner.
func hashOf(raw []byte) ingest.Hash {
	if raw == nil {
		return ingest.Hash{}
	}
	canonical := jsontext.Value(bytes.Clone(raw))
	if bytes.Count(raw, []byte(",")) >= ingest.MaxValues || canonical.Canonicalize(jsontext.CanonicalizeRawInts(false)) != nil {
		canonical = bytes.ReplaceAll(raw, []byte("\r\n"), []byte("\n"))
	}
	return sha256.Sum256(canonical)
}

func (r result) records() (all []ingest.Record) {
	for _, c := range r.calls {
		all = append(all, c.Record)
	}
	return all
}

// brief gives "ts|server|tool|actor|outcome" for each call.
func (r result) brief() (all []string) {
	for _, c := range r.records() {
		all = append(all, fmt.Sprintf("%s|%s|%s|%s|%s", c.Time, c.Server, c.Tool, c.Actor, c.Outcome))
	}
	return all
}

func same[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got)\n%.3000s", diff)
	}
}

func says(t *testing.T, sentences []string, want string) {
	t.Helper()
	if all := strings.Join(sentences, "\n"); !strings.Contains(all, want) || want == "" && all != "" {
		t.Errorf("got %q, want %q", all, want)
	}
}

func lines(all ...string) string { return strings.Join(all, "\n") + "\n" }

// quote writes a JSON string, and leaves invalid UTF-8 as it is.
func quote(s string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`, "\t", `\t`).Replace(s) + `"`
}

func gzipped(text string) string {
	var out bytes.Buffer
	w, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.String()
}

const noon = "2026-08-26T12:00:00.000Z"

func plain(tool string) string {
	return `{"ts":"` + noon + `","server":"s","tool":"` + tool + `","actor":"a","args":{"q":1},"outcome":"ok"}`
}

func splunkRow(raw, time string) string {
	return `{"preview":false,"result":{"_raw":` + quote(raw) + `,"_time":"` + time + `","host":"h","source":"src"}}`
}

func request(id any, tool string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%v,"method":"tools/call","params":{"name":%q,"arguments":{"q":1}}}`, id, tool)
}

func response(id any, text string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%v,"result":{"content":[{"type":"text","text":%q}]}}`, id, text)
}
