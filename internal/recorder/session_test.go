package recorder

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var varying = regexp.MustCompile(`^\{"ts":"[^"]+","recorder":"whole","session":"x","seq":1,"server":"s",|,"durationMs":\d+|\}\n$`)

// wholeLines returns streams that give each call's line as it ends.
func wholeLines(use func(line)) *streams {
	ended := func(c *call, e ending) { use(line{}.whole(stamp{session: "x", seq: 1, server: "s"}, c, &e)) }
	return &streams{calls: newSession(func(*call) {}, ended), channel: newChannel("", "")}
}

// converse plays turns, which begin with > from the client and < from the
// server, in chunks of a given size. It returns the lines without their varying parts.
func converse(chunkSize int, turns ...string) (lines []string) {
	calls := wholeLines(func(l line) { lines = append(lines, varying.ReplaceAllString(string(l), "")) })
	sides := map[byte]*splitter{'>': {emit: calls.fromClient}, '<': {emit: calls.fromServer}}
	for _, turn := range turns {
		for chunk := range slices.Chunk([]byte(turn[1:]+"\n"), chunkSize) {
			sides[turn[0]].feed(chunk)
		}
	}
	calls.calls.endAll(unknown("server exited (exit status 0)"))
	return lines
}

func request(id, args string) string {
	return `{"jsonrpc":"2.0","method":"tools/call","params":{"arguments":` + args + `,"name":"t"},"id":` + id + `}`
}

func response(id, result string) string { return `{"result":` + result + `,"id":` + id + `}` }

func answered(id, args, result string) string {
	return `"tool":"t","args":` + args + `,"result":` + result + `,"outcome":"ok","id":` + id
}

func TestConversations(t *testing.T) {
	const awkward = `{ "n":9007199254740993, "e":1.0E2,"s":"\u00e9\ud800 é}\"\\","s":[]}`
	deep, long := strings.Repeat("[", 20000)+strings.Repeat("]", 20000), `"`+strings.Repeat(`\"`, 5000)+`"`
	for name, c := range map[string]struct{ turns, want []string }{
		"arguments byte for byte": {
			[]string{">" + request("1", awkward), "<" + response("1", "{}")},
			[]string{answered("1", awkward, "{}")}},
		"no arguments, tool error": {
			[]string{`>{"id":1,"method":"tools\/call","params":{"name":"t"}}`, "<" + response("1", `{"isError":true}`)},
			[]string{`"tool":"t","result":{"isError":true},"outcome":"error","id":1`}},
		"no params, protocol error": {
			[]string{`>{"id":1,"method":"tools/call"}`, `<{"id":1,"error":{"code":-32602}}`},
			[]string{`"tool":"(unnamed)","error":{"code":-32602},"outcome":"error","id":1`}},
		"cancelled, then answered": {
			[]string{">" + request("1", "1"), `>{"method":"notifications/cancelled","params":{"requestId":1}}`, "<" + response("1", "{}")},
			[]string{`"tool":"t","args":1,"result":{},"outcome":"ok","id":1`}},
		"cancelled, and its id used again": {
			[]string{">" + request("1", "1"), `>{"method":"notifications/cancelled","params":{"requestId":1}}`, ">" + request("1", "2"), "<" + response("1", "{}")},
			[]string{`"tool":"t","args":2,"result":{},"outcome":"ok","id":1`, `"tool":"t","args":1,"outcome":"unknown","ended":"cancelled","id":1`}},
		"names in another case": {
			[]string{`>{"ID":1,"method":"ping","Method":"tools/call","Params":{"NAME":"t","Arguments":1}}`, "<" + response("1", "{}")},
			[]string{`"tool":"t","args":1,"result":{},"outcome":"ok","id":1`}},
		"a name in two cases": {
			[]string{`>{"id":1,"method":"tools/call","params":{"name":"t","Name":"u"}}`, "<" + response("1", "{}")},
			[]string{`"tool":"t","requestText":"{\"id\":1,\"method\":\"tools/call\",\"params\":{\"name\":\"t\",\"Name\":\"u\"}}","result":{},"outcome":"ok","id":1`}},
		"input required": {
			[]string{">" + request("1", "1"), "<" + response("1", `{"resultType":"input_required"}`)},
			[]string{`"tool":"t","args":1,"result":{"resultType":"input_required"},"outcome":"unknown","ended":"input required","id":1`}},
		"the server's own request has the same id": {
			[]string{">" + request("1", "1"), `<{"id":1,"method":"roots/list"}`, ">" + response("1", "{}")},
			[]string{`"tool":"t","args":1,"outcome":"unknown","ended":"server exited (exit status 0)","id":1`}},
		"a resource and a prompt": {
			[]string{`>{"id":1,"method":"resources/read","params":{"uri":"file:///a"}}`, "<" + response("1", "1"),
				`>{"id":2,"method":"prompts/get","params":{"name":"p","arguments":{"a":"b"}}}`, `<{"id":2,"error":{}}`},
			[]string{`"method":"resources/read","uri":"file:///a","result":1,"outcome":"ok","id":1`,
				`"method":"prompts/get","prompt":"p","args":{"a":"b"},"error":{},"outcome":"error","id":2`}},
		"other methods": {
			[]string{`>{"id":1,"method":"tools/list","params":{"method":"tools/call"}}`, "<" + response("1", "{}")}, nil},
		"ids of two types, out of order, respelled": {
			[]string{">" + request("1.0", "1"), ">" + request(`"\u0031"`, "2"), "<" + response(`"1"`, "2"), "<" + response("1", "1")},
			[]string{answered(`"\u0031"`, "2", "2"), answered("1.0", "1", "1")}},
		"ids beyond float64": {
			[]string{">" + request("9007199254740992", "1"), ">" + request("9007199254740993", "2"),
				"<" + response("9007199254740993", "2"), "<" + response("9007199254740992", "1")},
			[]string{answered("9007199254740993", "2", "2"), answered("9007199254740992", "1", "1")}},
		"a batch that reuses an id": {
			[]string{">[" + request("1", "1") + "," + request("1", "2") + "]\r", "<[" + response("1", "1") + "," + response("1", "2") + "]"},
			[]string{answered("1", "1", "1"), answered("1", "2", "2")}},
		"a message over several lines": {
			[]string{">" + request("1", "[\n  {}\r\n]"), "<" + response("1", "1")},
			[]string{answered("1", "[   {}  ]", "1")}},
		"noise and cut messages": {
			[]string{`>{"a":`, `>{"a":"cut`, ">\ufeff" + request("1", "1"), "<[info] sent " + response("1", "0"), "<" + response("1", "1")},
			[]string{answered("1", "1", "1")}},
		"a repeated method": {
			[]string{`>{"method":"ping",` + request("1", "1")[1:], "<" + response("1", "1")},
			[]string{answered("1", "1", "1")}},
		"not quite JSON": {
			[]string{">" + request("1", `{"x":NaN}`), "<" + response("1", `{"x":NaN}`)},
			[]string{`"tool":"t","argsText":"{\"x\":NaN}","resultText":"{\"x\":NaN}","outcome":"ok","id":1`}},
		"nested too deep": {
			[]string{">" + request("1", deep), "<" + response("1", "1")},
			[]string{`"tool":"t","argsText":"` + deep + `","result":1,"outcome":"ok","id":1`}},
		"long strings near the top": {
			[]string{">" + request("1", long), "<" + response("1", long)},
			[]string{answered("1", long, long)}},
	} {
		for _, chunkSize := range []int{1, 7, 1 << 20} {
			if diff := cmp.Diff(c.want, converse(chunkSize, c.turns...)); diff != "" {
				t.Errorf("%s, in chunks of %d:\n%s", name, chunkSize, diff)
			}
		}
	}
}

func TestHugeMessageLeavesItsHash(t *testing.T) {
	huge := request("1", `{"s":"`+strings.Repeat("x", maxMessage)+`"}`)
	want := fmt.Sprintf(`"tool":"t","requestOmitted":{"bytes":%d,"sha256":"%x"},"result":1,"outcome":"ok","id":1`, len(huge), sha256.Sum256([]byte(huge)))
	if got := converse(64<<10, ">"+huge, "<"+response("1", "1")); len(got) != 1 || got[0] != want {
		t.Errorf("got %.300s", got)
	}
}

func FuzzLinesAreJSON(f *testing.F) {
	f.Add(request("1", `{"a":"\\"}`), response("1", "[1]"))
	f.Add(request(`"\ud800"`, "\xff"), `{"id":"\ud800","error":tru}`)
	f.Fuzz(func(t *testing.T, fromClient, fromServer string) {
		calls := wholeLines(func(text line) {
			if !isJSON(string(text)) || bytes.IndexAny(text, "\r\n") != len(text)-1 {
				t.Errorf("not one line of JSON: %q", text)
			}
		})
		(&splitter{emit: calls.fromClient}).feed([]byte(fromClient))
		(&splitter{emit: calls.fromServer}).feed([]byte(fromServer))
		calls.calls.endAll(unknown(""))
	})
}
