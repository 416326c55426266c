package container

import (
	"bytes"
	"crypto/sha256"
	"slices"
	"strings"
	"testing"
)

func events(t *testing.T, text []byte) (all []string, whole bool) {
	rules, _ := Compile(nil, nil)
	opener := Opener{Rules: rules, Visit: func(e *Entry) bool {
		if len(e.Raw) == 0 && e.Fragment == nil {
			t.Fatal("an event is empty")
		}
		if !e.Tentative {
			all = append(all, string(e.Raw))
		}
		return false
	}}
	summary, err := SplitStream(Stream{Reader: bytes.NewReader(text)}, func(name string) bool { return name == "tool" }, func(pieces []Piece) error {
		for _, p := range pieces {
			opener.Open(p)
		}
		return nil
	})
	if err != nil || summary.SHA256 != sha256.Sum256(text[:summary.Whole]) {
		t.Fatalf("%+v, %v", summary, err)
	}
	return all, summary.Notes.Incomplete.Sentences("") == nil
}

// Whatever comes before them, lines of JSON are found, or the stream is reported as incomplete.
func FuzzSplit(f *testing.F) {
	for _, seed := range []string{
		"{\"a\":1}\n{\"b\":[\n{\"c\":2}\n]}{\"d\":\"cut\n{\n \"e\": {}\n}\ntext {\"f\":1}\n{\"g\":",
		`[{"a":1},"{\"b\":2}",{"_raw":["x","y"]}] {"time":1,"event":{"log":"{}"},"fields":{"a":["b","b"]}}`,
		`{"preview":false,"result":{"_raw":"{\"a\":1}\n[{}]"}}` + "\n" + `{"messages":[{"type":"WARN","text":"x"}]}`,
		`{"fields":["a","_raw"],"rows":[["1",null]],"highlighted":{}}{"fields":["a"],"columns":[[1,2],[3]]}{"results":[{"a":"{}"}]}`,
		"title\n_time,_raw,a,__mv_a\n1,\"x\n\"\"y\"\"\",b,$b$;$$$$\n2,\"stray,,\n3,,\"c\nc\",\n",
		"<results preview='0'><msg type='WARN'>a</msg><result offset='0'><field k='_raw'><v trunc='1'>a<sg>&lt;</sg>\xff</v></field></result><result ></results>",
		`{"resourceLogs":[{"resource":{"attributes":[{"key":"a"}]},"scopeLogs":[{"logRecords":[{"body":{"kvlistValue":{"values":[{"key":"a","value":{"arrayValue":{"values":[{"intValue":"1"}]}}}]}}},1]}]}]}`,
	} {
		f.Add([]byte(seed))
	}
	const call = `{"tool":"last"}`
	f.Fuzz(func(t *testing.T, text []byte) {
		events(t, text)
		all, whole := events(t, slices.Concat(text, []byte(strings.Repeat("\n"+call, 3)+"\n")))
		if whole && !slices.Contains(all, call) {
			t.Fatalf("the events are %q", all)
		}
	})
}
