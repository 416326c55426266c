package shape

import (
	"testing"

	"trailctl/internal/jsontree"
)

// What a Matcher finds in an event does not depend on the event before it.
func FuzzMatch(f *testing.F) {
	seeds := []string{
		`{"Tool":"a","tool":["b","b"],"args":"{\"q\":1}","status":"403 Forbidden"}`,
		`{"jsonrpc":"2.0","id":1,"method":"ping","method":"tools/call","params":{"name":"t"}}`,
		`{"message":{"content":[{"type":"tool_use","name":"mcp__s__t"},"{\"type\":\"tool_result\"}"]}}`,
		`{"attributes":[{"key":"mcp.method","value":{"stringValue":"tools/call"}}],"spanId":"1"}`,
		`2026-08-26T12:00:00.000Z [s] [info] Message from server: id=5 result(2 blocks)`,
		`2026-08-26T12:00:00.000Z [info] [s] Message from client: {"jsonrpc":"2.0","method":"tools/call"`,
		`2026-08-26 12:00:00 PDT tool=t user="a b" read: {"id":1}`,
		`2026-08-26 12:00:00.000 [debug] [editor -> server] [{"jsonrpc":"2.0","id":NaN},{"tool":"t"}]`,
		`{"type":"mcp_tool_call","audit_id":"1","data":{"response":"data: {\"error\":1}\n\n"}}`,
	}
	for i, seed := range seeds {
		f.Add([]byte(seeds[(i+1)%len(seeds)]), []byte(seed))
	}
	set, err := Compile(nil, nil)
	if err != nil {
		f.Fatal(err)
	}
	describe := func(m *Matcher, event []byte) (all string) {
		var tree jsontree.Tree
		var matches []Match
		if _, _ = tree.Parse(event); tree.Root().Kind() == jsontree.Object {
			matches = m.JSON(tree.Root())
		} else {
			matches, _ = m.Line(event)
		}
		for _, found := range matches {
			all += found.Name + found.Outcome()
			for field := range fieldCount {
				all += "|" + string(found.Text(field)) + string(found.Value(field).Raw())
			}
		}
		return all
	}
	f.Fuzz(func(t *testing.T, earlier, event []byte) {
		used := set.NewMatcher()
		describe(used, earlier)
		if got, want := describe(used, event), describe(set.NewMatcher(), event); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestIndentedJSONAfterAPrefix(t *testing.T) {
	set, err := Compile(nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	for text, calls := range map[string]int{
		"INFO {worker 1} audit: {\r\n  \"tool\": \"t\",\r\n  \"args\": {\"a=b\": 1}\r\n}":  1,
		"pid=7 audit: [\n  {\n    \"tool\": \"t\"\n  },\n  {\n    \"tool\": \"t\"\n  }\n]": 2,
	} {
		matches, err := set.NewMatcher().Line([]byte(text))
		if err != nil || len(matches) != calls || string(matches[calls-1].Text(Tool)) != "t" {
			t.Errorf("%q gives %d matches, %v", text, len(matches), err)
		}
	}
}
