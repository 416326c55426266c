package ingest_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json/jsontext"
	"fmt"
	"html"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"

	"trailctl/ingest"
	"trailctl/internal/event"
)

// awkward has what each container must escape, and what a careless reader would change.
var awkward = []string{
	`{"ts":"2026-08-26T04:12:07.881Z","server":"splunk-mcp","tool":"search","actor":"zoë","args":{"q":"a,b;c \"d\" <e> & $f$ \\ \n \u2028 😀","n":9007199254740993},"outcome":"ok"}`,
	`{"ts":"2026-08-26T04:12:08.000Z","server":"files","tool":"read","actor":"bot","args":{"path":"}{][","deny":[],"x":1.50},"outcome":"denied"}`,
	`{"ts":"2026-08-26T04:12:08.000Z","server":"files","tool":"read","actor":"bot","args":{"path":"}{][","deny":[],"x":1.50},"outcome":"denied"}`,
	`{"ts":"2026-08-26T04:12:09.000Z","server":"files","tool":"list","actor":"bot","outcome":"error"}`,
}

func each(events []string, separator string, wrap func(string) string) string {
	wrapped := make([]string, len(events))
	for i, event := range events {
		wrapped[i] = wrap(event)
	}
	return strings.Join(wrapped, separator)
}

func indent(text, by string) string {
	v := jsontext.Value(text)
	_ = v.Indent(jsontext.WithIndent(by)) // other text stays as it is
	return string(v)
}

func cell(s string) string { return `"` + strings.ReplaceAll(s, `"`, `""`) + `"` }

// containers writes events in every container, keyed by the format that Read should report and a remark.
func containers(events []string) map[string]string {
	const at = "2026-08-26 04:12:07.881 GMT"
	row := func(e string) string { return `{"_time":"` + at + `","_si":["a","b"],"_raw":` + quote(e) + `}` }
	export := each(events, "\n", func(e string) string { return `{"preview":false,"offset":0,"lastrow":true,"result":` + row(e) + `}` }) + "\n"
	results := `{"preview":false,"init_offset":0,"messages":[{"type":"DEBUG","text":"truncate"}],"fields":[{"name":"_raw"}],"results":[` + each(events, ",", row) + `],"highlighted":{}}`
	rows := `"rows":[` + each(events, ",", func(e string) string { return `[null,` + quote(e) + `]` }) + `]`
	csv := func(comma string) string {
		return `"_time"` + comma + `"_raw"` + comma + "count\n" + each(events, "\n", func(e string) string { return at + comma + cell(e) + comma + "1" }) + "\n"
	}
	otlp := `{"resourceLogs":[{"resource":{},"scopeLogs":[{"logRecords":[` + "\n" +
		each(events, ",\n", func(e string) string {
			return `{"timeUnixNano":"1787717527881000000","body":{"stringValue":` + quote(e) + `}}`
		}) + "\n]}]}]}"
	return map[string]string{
		"JSON Lines":                     lines(events...),
		"JSON Lines/no last newline":     strings.Join(events, "\n"),
		"JSON Lines/blank lines":         "\n\n" + strings.Join(events, " \n \n"),
		"JSON Lines/indented":            "  " + strings.Join(events, "\n  "),
		"JSON Lines/joined, with BOMs":   strings.Join(events, "\n\ufeff"),
		"JSON Lines/back to back":        strings.Join(events, ""),
		"JSON Lines/with commas":         strings.Join(events, ",\n"),
		"JSON/pretty":                    each(events, "\n", func(e string) string { return indent(e, "  ") }),
		"JSON/pretty, not indented":      each(events, "\n", func(e string) string { return indent(e, "") }),
		"JSON array":                     "[" + strings.Join(events, ",") + "]",
		"JSON array/a line each":         "[\n" + strings.Join(events, ",\n") + "\n]\n",
		"JSON array/pretty":              indent("["+strings.Join(events, ",")+"]", "\t"),
		"JSON array/of strings":          "[" + each(events, ",", quote) + "]",
		"JSON array/Splunk 4":            indent("["+each(events, ",", row)+"]", " "),
		"Splunk JSON export":             export + `{"preview":false,"lastrow":true}` + "\n",
		"Splunk JSON export/previews":    strings.ReplaceAll(export, `"preview":false`, `"preview":true`) + export,
		"Splunk JSON export/pretty _raw": each(events, "\n", func(e string) string { return splunkRow(indent(e, " "), at) }),
		"Splunk JSON export/merged":      splunkRow(lines(events...), at),
		"Splunk JSON export/of Docker":   each(events, "\n", func(e string) string { return splunkRow(`{"log":`+quote(e+"\n")+`,"stream":"stdout"}`, at) }),
		"Splunk results":                 results,
		"Splunk results/pretty":          indent(results, "  "),
		"Splunk json_rows":               `{"preview":false,"fields":["_time","_raw"],` + rows + `}`,
		"Splunk json_rows/fields last":   `{` + rows + `,"fields":[{"name":"_time"},{"name":"_raw"}]}`,
		"Splunk json_cols":               `{"fields":["_time","_raw"],"columns":[[null],[` + each(events, ",", quote) + `]]}`,
		"Splunk CSV":                     csv(","),
		"Splunk CSV/semicolons":          "sep=;\n" + csv(";"),
		"Splunk CSV/CR line endings":     strings.ReplaceAll(csv(","), "\n", "\r"),
		"Splunk CSV/tabs":                csv("\t"),
		"Splunk CSV/title, empty rows":   "\nMCP calls, August\n,,\n" + strings.ReplaceAll(csv(","), "1\n", "1\n,,\n\n"),
		"Splunk CSV/upper case":          strings.Replace(csv(","), "_raw", "_RAW", 1),
		"Splunk CSV/pretty _raw":         "_raw\n" + each(events, "\n", func(e string) string { return cell(indent(e, " ")) }),
		"Splunk CSV/__mv_": "_raw,__mv__raw\n" + each(events, "\n", func(e string) string {
			item := "$" + strings.ReplaceAll(e, "$", "$$") + "$"
			return cell(e+"\n"+e) + "," + cell(item+";"+item)
		}),
		"Splunk XML": "<?xml version='1.0'?>\n" + each(events, "\n", func(e string) string {
			return "<results preview='0'><meta><fieldOrder><field>_raw</field></fieldOrder></meta>\n<result offset='0'><field k='_raw'><v xml:space='preserve' trunc='0'>" +
				strings.Replace(html.EscapeString(e), "tool", "<sg h='1'>tool</sg>", 1) + "</v></field></result></results>"
		}),
		"Splunk HEC":         each(events, "", func(e string) string { return `{"time":1.787717527e9,"event":` + e + `}` }),
		"Splunk HEC/strings": each(events, "\n", func(e string) string { return `{"event":` + quote(e) + `,"fields":{"a":"b"}}` }),
		"OTLP JSON":          otlp,
		"OTLP JSON/one line": strings.ReplaceAll(otlp, "\n", ""),
		"Docker log":         each(events, "\n", func(e string) string { return `{"log":` + quote(e+"\n") + `,"stream":"stdout"}` }),
	}
}

func encodings(t *testing.T) map[string]func(string) string {
	utf16 := func(order unicode.Endianness) func(string) string {
		return func(s string) string {
			s, _ = unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(s)
			return s
		}
	}
	zstdEncoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	if err != nil {
		t.Fatal(err)
	}
	return map[string]func(string) string{
		"":               func(s string) string { return "\ufeff" + strings.ReplaceAll(s, "\n", "\r\n") },
		", gzip":         func(s string) string { return gzipped(s[:len(s)/2]) + gzipped(s[len(s)/2:]) },
		", zstd":         func(s string) string { return string(zstdEncoder.EncodeAll([]byte(s), nil)) },
		", UTF-16":       utf16(unicode.LittleEndian),
		", UTF-16, gzip": func(s string) string { return gzipped(utf16(unicode.BigEndian)(s)) },
	}
}

func TestEveryContainerGivesTheSameRecords(t *testing.T) {
	want := read(t, lines(awkward...))
	same(t, want.brief(), []string{
		"2026-08-26T04:12:07.881Z|splunk-mcp|search|zoë|ok", "2026-08-26T04:12:08.000Z|files|read|bot|denied",
		"2026-08-26T04:12:08.000Z|files|read|bot|denied", "2026-08-26T04:12:09.000Z|files|list|bot|error",
	})
	same(t, want.calls[1].Record.ArgsHash, ingest.Hash(sha256.Sum256([]byte(`{"deny":[],"path":"}{][","x":1.5}`))).String())
	same(t, want.calls[3].Record.ArgsHash, "")
	encodings := encodings(t)
	for name, text := range containers(awkward) {
		t.Run(name, func(t *testing.T) {
			format, _, _ := strings.Cut(name, "/")
			same(t, read(t, text).records(), want.records())
			for suffix, encode := range encodings {
				stored := encode(text)
				got, err := tryRead(t, ingest.Input{Name: "log", Reader: iotest.HalfReader(strings.NewReader(stored))}, ingest.Options{})
				if err != nil {
					t.Fatal(err)
				}
				same(t, got.records(), want.records())
				same(t, got.Format, format+suffix)
				same(t, got.SHA256, sha256.Sum256([]byte(stored)))
				same(t, got.Bytes, int64(len(stored)))
				says(t, slices.Concat(got.Incomplete, got.Warnings), "")
			}
		})
	}
}

func TestEveryContainerAcrossManyBuffers(t *testing.T) {
	var events []string
	for i := range 401 {
		events = append(events, plain(fmt.Sprint(i))[:1]+`"pad":"`+strings.Repeat("x", i*i%3000)+`",`+plain(fmt.Sprint(i))[1:])
	}
	want := read(t, lines(events...))
	for i, c := range want.calls {
		same(t, c.Request.Line, int64(i+1))
	}
	for name, text := range containers(events) {
		t.Run(name, func(t *testing.T) {
			got := read(t, text)
			same(t, slices.Equal(got.records(), want.records()), true)
			same(t, got.Read.SHA256, sha256.Sum256([]byte(strings.ReplaceAll(text, "\r", "\n")[:got.Read.Bytes])))
		})
	}
}

// Wherever a file is cut, what is kept is right, and a loss inside an entry is reported.
func TestCutAtEveryByte(t *testing.T) {
	events := []string{`{"tool":"a"}`, `{"tool":"b","args":[{}]}`}
	want := read(t, lines(events...)).records()
	all := containers(events)
	all["CSV with _raw last"] = "_time,_raw\n" + each(events, "\n", func(e string) string { return noon + "," + cell(e) })
	// A file that ends where its format allows it to end cannot be known to be cut.
	for name, ends := range map[string][]string{
		"JSON Lines": {"}"}, "JSON/pretty": {"\n}"}, "Splunk HEC": {"}}"}, "JSON array": nil, "Splunk results": nil,
		"Splunk CSV": {`}",`, ",1"}, "CSV with _raw last": {`}"`}, "Splunk XML": {"</results>"},
	} {
		text := all[name]
		for n := strings.Index(text, "tool"); n < len(text); n++ {
			got := read(t, text[:n])
			for i, r := range got.records() {
				if r.EventHash != want[i].EventHash {
					t.Fatalf("%s cut to %q gives %+v", name, text[:n], r)
				}
			}
			if got.Whole() && !slices.ContainsFunc(ends, func(end string) bool { return strings.HasSuffix(strings.TrimSpace(text[:n]), end) }) {
				t.Errorf("%s cut to %q counts as whole", name, text[:n])
			}
		}
	}
}

func TestTableWithoutRaw(t *testing.T) {
	want := read(t, lines(plain("t"))).records()
	for name, text := range map[string]string{
		"spreadsheet":     "ts,server,tool,actor,args,outcome,note\n" + noon + `,s,t,a,"{""q"": 1}",ok,` + "\n",
		"extracted twice": "_serial,ts,server,tool,actor,args,outcome,__mv_actor\n7," + noon + ",s,\"t\nt\",\"a a\"," + `"{""q"":1}",ok,$a$;$a$` + "\n",
		"JSON":            `{"preview":false,"result":{"_cd":"1:2","ts":"` + noon + `","server":"s","tool":["t","t"],"actor":"a","args":"{\"q\":1}","outcome":"ok"}}`,
	} {
		t.Run(name, func(t *testing.T) { same(t, read(t, text).records(), want) })
	}
	flat := read(t, lines("_time,source,id,method,params.name,params.arguments.q,result.isError", "1787745601,src,1,,,,true", "1787745600,src,1,tools/call,t,x,"))
	same(t, flat.brief(), []string{noon + "|src|t||error"})
	same(t, flat.calls[0].Record.ArgsHash, "")

	const withHost = "tool,host\nt,"
	same(t, read(t, withHost+"a\n").calls[0].Record.EventHash == read(t, withHost+"b\n").calls[0].Record.EventHash, false)

	differing := read(t, `{"preview":false,"result":{"tool":["a","b"],"actor":"x"}}`)
	same(t, differing.brief(), []string{"|||x|unknown"})
	says(t, differing.Warnings, "line 1: a field has several differing values")
}

func TestTheContainerFillsOnlyWhatTheEventLacks(t *testing.T) {
	const later = "2026-08-27T00:00:00.000Z"
	got := read(t, lines(splunkRow(plain("t"), later), splunkRow(`{"tool":"t"}`, later)))
	same(t, got.brief(), []string{noon + "|s|t|a|ok", later + "|src|t||unknown"})
	same(t, []bool{got.calls[0].Request.TimeOrigin == event.FromContainer, got.calls[1].Request.TimeOrigin == event.FromContainer}, []bool{false, true})
	same(t, []event.Origins{got.calls[0].Origins, got.calls[1].Origins}, []event.Origins{{}, {Server: event.FromContainer}})
}

func TestWhatSplunkSaysOfItsExport(t *testing.T) {
	row := splunkRow(plain("t"), noon)
	message := func(level, text string) string {
		return `{"messages":[{"type":"` + level + `","text":"` + text + `"}]}`
	}
	for name, c := range map[string]struct {
		text                string
		calls               int64
		incomplete, warning string
	}{
		"fatal after rows": {lines(row, message("FATAL", "peer down")), 1, "line 2: Splunk says that the export is incomplete: FATAL: peer down", ""},
		"only an error":    {message("ERROR", "bad search"), 0, "bad search", ""},
		"finalized":        {lines(message("INFO", "Search auto-finalized after time limit"), row), 1, "auto-finalized", ""},
		"warning":          {lines(row, message("WARN", "slow peer")), 1, "", "slow peer"},
		"after results":    {`{"results":[{"_raw":` + quote(plain("t")) + `}],"messages":[{"type":"ERROR","text":"late"}]}`, 1, "late", ""},
		"later page":       {`{"init_offset":100,"results":[]}`, 0, "", "starts at row 100"},
		"default page":     {`{"results":[` + strings.Repeat(`{"tool":"t"},`, 99) + `{"tool":"t"}]}`, 100, "", "exactly 100 rows"},
		"only previews":    {strings.Replace(row, "false", "true", 1), 1, "1 preview rows and no final rows", ""},
		"no lastrow":       {strings.Replace(row, "false", `false,"offset":0`, 1), 1, "not marked lastrow", ""},
		"damaged row":      {lines(row[:60], row), 2, "line 1: a row of the export is damaged", "unreadable"},
		"XML failure":      {`<results preview='0'/><response><messages><msg type="FATAL">no &amp; never</msg></messages></response>`, 0, "no & never", ""},
		"cut gzip":         {strings.TrimSuffix(gzipped(lines(row)), "\x00"), 1, "gzip data is cut off", ""},
		"refused token":    {message("WARN", "call not properly authenticated"), 0, "a warning and no results", "not properly authenticated"},
		"empty export":     {`{"preview":false,"lastrow":true}`, 0, "", ""},
		"empty results":    {`{"preview":false,"init_offset":0,"messages":[],"results":[]}`, 0, "", ""},
		"empty XML":        {`<results preview='0'/>`, 0, "", ""},
		"empty CSV":        {"_time,_raw\n", 0, "", ""},
		"empty array":      {"[]\n", 0, "", ""},
		"empty file":       {"", 0, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			got := read(t, c.text)
			same(t, got.Calls, c.calls)
			same(t, got.Unrecognised, "")
			says(t, got.Incomplete, c.incomplete)
			says(t, got.Warnings, c.warning)
		})
	}
}

func TestInvalidUTF8HasOneHashEverywhere(t *testing.T) {
	events := []string{plain("caf\xe9"), plain("b")}
	want := read(t, lines(events...))
	same(t, want.calls[0].Record.Tool, "caf\ufffd")
	for name, text := range containers(events) {
		if !strings.Contains(name, "pretty") && !strings.Contains(name, "Splunk 4") { // those respace the event, whose hash is of its bytes
			t.Run(name, func(t *testing.T) { same(t, read(t, text).records(), want.records()) })
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, text := range containers([]string{plain("t"), request(1, "t"), response(1, "r")}) {
		f.Add([]byte(text))
	}
	for _, c := range shapeCases {
		f.Add([]byte(c.log))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		got, err := tryRead(t, input(string(text)), ingest.Options{})
		if err != nil || bytes.HasPrefix(text, []byte("PAR1")) {
			return
		}
		if !strings.Contains(got.Format, ",") && !bytes.Contains(text, []byte("\r")) {
			same(t, got.Read.SHA256, sha256.Sum256(text[:got.Read.Bytes]))
		}
		if len(got.calls) > 0 {
			sameAfterParquet(t, got, ingest.Options{})
		}
	})
}

func TestAnExportWithoutItsEvents(t *testing.T) {
	says(t, []string{read(t, "_time,host\n1787745600,h\n").Unrecognised}, "the rows have no _raw")
}
