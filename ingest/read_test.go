package ingest_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"trailctl/ingest"
	"trailctl/internal/event"
)

func (r result) tools() (all []string) {
	for _, c := range r.calls {
		if c.Record.Outcome == ingest.Unreadable {
			c.Record.Tool += "!"
		}
		all = append(all, c.Record.Tool)
	}
	return all
}

// An odd line is still committed, and takes no neighbour with it. "!" marks it unreadable.
func TestOddLinesHideNothing(t *testing.T) {
	for line, want := range map[string]string{
		`{"tool":"x","tool":"t"}`:                                           "t",
		`{"tool":"t","tool":null}`:                                          "t",
		`{"tool":"t","Tool":""}`:                                            "t",
		`{"\u0074ool":"t","args":"\ud800"}`:                                 "t",
		`{"tool":"t","preview":true,"result":{}}`:                           "t",
		`{"results":[],"tool":"t"}`:                                         "t",
		`{"event":"x","tool":"t"}`:                                          "t",
		`{"_raw":"{}","tool":"t"}`:                                          "t",
		`{"tool":"t","jsonrpc":"2.0","method":"ping"}`:                      "t",
		`{"tool":"t","method":"tools/call"}`:                                "t",
		`{"tool":"t","event.name":"x","session.id":"1"}`:                    "t",
		`{"tool":{"x":1},"server":"s"}`:                                     "",
		request(1, "t")[:1] + `"method":"ping",` + request(1, "t")[1:]:      "t",
		strings.TrimSuffix(request(1, "t"), "}") + `,"method":"ping"}`:      "t",
		strings.TrimSuffix(request(1, "t"), "}") + `,"line.from":"server"}`: "t",
		"\x00\x00" + plain("t"):                                             "t",
		plain("t") + " trailing":                                            "t!",
		`{"tool":"t","args":"cut`:                                           "t!",
		`{"tool":"t","args":`:                                               "t!",
		`{"tool":"t","args":[1, `:                                           "t!",
		`{"tool":"t",`:                                                      "t!",
		`{"tool":"t","args":"\`:                                             "t!",
		`{"tool":"t","args":Nil}`:                                           "t!",
		`{x`:                                                                "!",
		`ool":"t","actor":"a"}`:                                             "!",
		`x {"a":Nil,"tool":"t"}`:                                            "!",
		`stderr: {"a":Nil}`:                                                 "-",
		"_time,_raw":                                                        "-",
		"<results preview='1'>":                                             "-",
	} {
		for at := range 3 {
			log, tools := slices.Insert([]string{plain("a"), plain("b")}, at, line), []string{"a", "b"}
			if want != "-" {
				tools = append(tools, want)
			}
			got := read(t, lines(log...))
			if !slices.Equal(slices.Sorted(slices.Values(got.tools())), slices.Sorted(slices.Values(tools))) {
				t.Errorf("%q as line %d: got %q", line, at+1, got.tools())
			} else if strings.HasSuffix(want, "!") {
				same(t, string(got.calls[at].Request.Raw), line)
				says(t, got.Warnings, "log: line "+string(rune('1'+at))+": an event is kept as unreadable")
			}
		}
	}
}

func TestADamagedRowHarmsNoOther(t *testing.T) {
	all := containers([]string{plain("a"), plain("t"), plain("b")})
	for name, c := range map[string]struct{ old, new string }{
		"Splunk CSV":             {`""t""`, `""t"`},
		"Splunk CSV/semicolons":  {`""t""`, `"t"`},
		"Splunk XML":             {`&#34;t&#34;`, `<t`},
		"JSON array/a line each": {`"t"`, `t"`},
		"JSON/pretty":            {`"t"`, `"t`},
		"Splunk results":         {`\"t\"`, `\"t\x`},
	} {
		got := read(t, strings.Replace(all[name], c.old, c.new, 1))
		same(t, append(got.tools(), name), []string{"a", "!", "b", name})
		sameAfterParquet(t, got, ingest.Options{})
	}
}

func TestAnEventThatSplunkCut(t *testing.T) {
	cut := plain("t")[:80] + " "
	got := read(t, lines(splunkRow(cut, "2026-08-27T00:00:00Z")))
	same(t, got.brief(), []string{noon + "|s|t|a|unreadable"})
	same(t, string(got.calls[0].Request.Raw), cut)
	same(t, got.Whole(), true)
}

func TestAHalfWrittenLastLineIsLeftForNextTime(t *testing.T) {
	whole := lines(`{"tool":"a"}`, `{"tool":"a"}`, `{"tool":"b"}`)
	first := read(t, whole[:len(whole)-4])
	same(t, first.tools(), []string{"a", "a"})
	says(t, first.Incomplete, "log: line 3: the file is cut off")
	same(t, first.Untimed, 2)

	for _, in := range []ingest.Input{input(whole), input(gzipped(whole))} {
		var content bytes.Buffer
		in.Content = &content
		got, err := tryRead(t, in, ingest.Options{})
		same(t, err, nil)
		same(t, first.Read, ingest.Prefix{Bytes: got.calls[2].Request.Offset, SHA256: sha256.Sum256(content.Bytes()[:first.Read.Bytes])})
	}
}

func TestBadTimes(t *testing.T) {
	got := read(t, lines(plain("a"), `{"tool":"t","ts":"yesterday"}`, `{"tool":"u","ts":"2026-08-26 04:12:07 IST"}`, plain("b")))
	same(t, got.tools(), []string{"a", "t", "u", "b"})
	says(t, got.Incomplete, `line 2: a call is kept with no time, because the time "yesterday"`)
	says(t, got.Incomplete, "--timezone")

	refused(t, input(`{"tool":"t","ts":"01/02/2026 10:00Z"}`), ingest.Options{}, "line 1: the time \"01/02/2026 10:00Z\" could have the day or the month first")
	refused(t, input(splunkRow(`{"tool":"t"}`, "2026-08-26 04:12:07.881 CST")), ingest.Options{}, "--timezone")
	same(t, read(t, splunkRow(`{"tool":"t","ts":"2026-08-26 14:00:00"}`, noon)).calls[0].Request.TimeOrigin == event.FromContainer, true)
}

// An endless reader repeats one byte.
type endless byte

func (e endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = byte(e)
	}
	return len(p), nil
}

func TestLimits(t *testing.T) {
	if testing.Short() {
		t.Skip("takes a few seconds")
	}
	big := `{"tool":"t","args":"` + strings.Repeat("x", 5<<20) + `"}`
	same(t, read(t, lines(splunkRow(big, noon), plain("b"))).tools(), []string{"t", "b"})

	refused(t, ingest.Input{Name: "log", Reader: io.MultiReader(strings.NewReader(lines(plain("a"))), endless('x'))}, ingest.Options{},
		"log: line 2: an event is larger than the limit of 64 MiB")
	refused(t, input(strings.Repeat(gzipped(strings.Repeat(" ", 1<<20)), 2000)), ingest.Options{}, "limit of 200 times its size")
	refused(t, input("_time,_raw\n"+strings.Repeat("a,", ingest.MaxFields)+"\n"), ingest.Options{}, "line 2: a row has more than the limit of 10000 fields")

	for want, event := range map[string]string{
		"limit of 10000 levels":   `{"tool":"t","args":` + strings.Repeat("[", 1e5) + strings.Repeat("]", 1e5) + `}`,
		"limit of 4000000 values": `{"tool":"t","args":[` + strings.Repeat("0,", ingest.MaxValues) + `0]}`,
		"limit of 256 calls":      `{"message":{"content":[` + strings.Repeat(`{"type":"tool_use","name":"mcp__s__t"},`, 300) + `{}]}}`,
	} {
		got := read(t, lines(event, plain("b")))
		same(t, got.tools(), []string{"t!", "b"})
		says(t, got.Incomplete, want)
	}
}

func TestOneRowOfManyEventsComesInBoundedBatches(t *testing.T) {
	source, err := ingest.Read(t.Context(), input(splunkRow(strings.Repeat(`{"tool":1}`, 50_000), noon)), ingest.Options{}, func(b ingest.Batch) error {
		same(t, len(b.Calls) <= 10_000, true)
		return nil
	})
	same(t, err, nil)
	same(t, source.Calls, 50_000)
}

func TestFailuresStopRead(t *testing.T) {
	failure := errors.New("disk on fire")
	log := strings.Repeat(lines(plain("t")), 10_000)
	for _, start := range []string{"", log, gzipped(log)[:500]} {
		refused(t, ingest.Input{Name: "log", Reader: io.MultiReader(strings.NewReader(start), iotest.ErrReader(failure))}, ingest.Options{}, "log: disk on fire")
	}
	_, err := ingest.Read(t.Context(), input(log), ingest.Options{}, func(ingest.Batch) error { return failure })
	same(t, errors.Is(err, failure), true)

	damaged := []byte(gzipped(log))
	damaged[len(damaged)-6]++
	refused(t, input(string(damaged)), ingest.Options{}, "compressed data is damaged")
}

func TestCancelStopsABlockedRead(t *testing.T) {
	r, w := io.Pipe()
	defer w.Close()
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		_, _ = w.Write([]byte(lines(plain("t"))))
		cancel()
	}()
	_, err := ingest.Read(ctx, ingest.Input{Reader: r}, ingest.Options{}, func(ingest.Batch) error { return nil })
	same(t, errors.Is(err, context.Canceled), true)
}

func TestExpand(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{"logs/b", "logs/a/z", "logs/.DS_Store", "one"} {
		same(t, errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte("x"), 0o600)), nil)
	}
	inputs, err := ingest.Expand([]string{"one", "-", "logs", "./one"})
	same(t, err, nil)
	var names []string
	for _, in := range inputs {
		names = append(names, filepath.ToSlash(in.Name))
	}
	same(t, names, []string{"one", "-", "logs/a/z", "logs/b"})
	if _, err := ingest.Expand([]string{"one", "gone"}); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a missing file gives %v", err)
	}
}

func TestRecordJSON(t *testing.T) {
	got := read(t, `{"outcome":"ok","tool":"a\"<b>","ts":"2026-08-26T06:12:07.0819+02:00"}`).calls[0].Record
	want := `{"ts":"2026-08-26T04:12:07.081Z","server":null,"tool":"a\"<b>","actor":null,"argsHash":null,"outcome":"ok","eventHash":"` + got.EventHash.String() + `"}`
	same(t, string(got.AppendJSON(nil)), want)
	same(t, new(ingest.Record).UnmarshalJSON([]byte(indent(want, " "))), nil)
	for _, edit := range [][2]string{
		{`"server":null,`, ``}, {`"server":null`, `"server":""`}, {`"server":null`, `"server":null,"extra":[]`}, {`"server":null`, `"server":null,"server":null`},
		{`"}`, `","resultHash":null}`}, {`.081Z`, `.0819Z`}, {`"ok"`, `"fine"`}, {`"0x`, `"0X`},
	} {
		if new(ingest.Record).UnmarshalJSON([]byte(strings.Replace(want, edit[0], edit[1], 1))) == nil {
			t.Errorf("a record with %s in place of %s is accepted", edit[1], edit[0])
		}
	}
}
