package commit_test

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"trailctl/commit"
	"trailctl/commit/poseidon"
)

func document(text string) commit.Document {
	return commit.Document{JSON: []byte(text), Randomness: commit.Randomness{7}}
}

func zeros(count int) string { return "[" + strings.Repeat("0,", count-1) + "0]" }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// checkResult compares byte for byte. The SDK's result for no leaves has its
// keys in another order, so that one is compared in canonical form.
func checkResult(t *testing.T, doc commit.Document, result commit.Result, want jsontext.Value) {
	t.Helper()
	var written bytes.Buffer
	err := result.WriteJSON(&written)
	got := jsontext.Value(written.Bytes())
	if len(result.Leaves) == 0 {
		err = errors.Join(err, got.Canonicalize(), want.Canonicalize())
	}
	if err != nil || !bytes.Equal(got, want) {
		t.Errorf("%s: %v\n got %s\nwant %s", doc.JSON, err, got, want)
	}
}

func TestVectors(t *testing.T) {
	for line := range bytes.Lines(must(os.ReadFile("testdata/commit-deep.jsonl"))) {
		var v struct {
			JSON       string            `json:"json"`
			Randomness commit.Randomness `json:"randomness"`
			MaxDepth   int               `json:"maxDepth"`
			Result     jsontext.Value    `json:"result"`
		}
		if err := json.Unmarshal(line, &v, jsontext.AllowInvalidUTF8(true)); err != nil {
			t.Fatal(err)
		}
		doc := commit.Document{JSON: []byte(v.JSON), Randomness: v.Randomness, MaxDepth: v.MaxDepth}
		checkResult(t, doc, must(commit.Deep(doc)), v.Result)
	}
}

func TestProofsOfEveryTreeSizeLeadToTheRoot(t *testing.T) {
	var docs []commit.Document
	for leaves := 1; leaves <= 100; leaves++ {
		doc := document(zeros(leaves))
		doc.MaxDepth = leaves % 9
		docs = append(docs, document("{}"), doc)
	}
	roots := must(commit.Roots(docs))
	parents := map[[2]commit.Hash]commit.Hash{}
	for d, result := range must(commit.DeepAll(docs)) {
		if result.Root != roots[d] || len(result.Proofs) != d%2*(d+1)/2 {
			t.Fatalf("document %d: roots %v and %v, %d proofs", d, result.Root, roots[d], len(result.Proofs))
		}
		for i, proof := range result.Proofs {
			node := result.Leaves[i]
			for level, sibling := range proof.Siblings {
				pair := [2]commit.Hash{sibling, sibling}
				pair[proof.Indices[level]] = node
				if _, known := parents[pair]; !known {
					parents[pair] = commit.Hash(poseidon.Hash2(poseidon.Element(pair[0]), poseidon.Element(pair[1])))
				}
				node = parents[pair]
			}
			if node != result.Root {
				t.Fatalf("document %d: the proof of leaf %d leads to %v, not %v", d, i, node, result.Root)
			}
		}
	}
}

// Batches share buffers, and the documents of a batch share hashes of repeated text.
func TestARootDependsOnItsDocumentAlone(t *testing.T) {
	long := strings.Repeat("x", 300)
	var docs []commit.Document
	var want []commit.Hash
	for _, text := range []string{
		`{"a":"1","b":true}`, `{"a":"1","b":"true"}`, `{"a":1,"b":"true"}`, `{"a":"1","c":""}`, `{"a":"","c":null}`,
		`{"a":"` + long + `"}`, `{"a":"` + long + `y"}`, `{"a":""}`, zeros(5), zeros(300), `[]`, `{"a":"1","b":true}`,
	} {
		docs, want = append(docs, document(text)), append(want, must(commit.Deep(document(text))).Root)
	}
	for end := range len(docs) + 1 {
		if _, err := commit.Roots(append(docs[:end:end], document("["))); err == nil {
			t.Fatal("Roots took a malformed document")
		}
		if got := must(commit.Roots(docs[end:])); !slices.Equal(got, want[end:]) {
			t.Fatalf("after a refused batch, the roots from document %d on are %v, want %v", end, got, want[end:])
		}
	}
}

func TestRefusals(t *testing.T) {
	nested := func(levels int) string { return strings.Repeat("[", levels) + "1" + strings.Repeat("]", levels) }
	must(commit.Deep(document(nested(commit.MaxNesting))))
	for _, c := range []struct {
		doc  commit.Document
		want string
	}{
		{document(""), "ends too early"},
		{document(`{"secret":[1,`), "ends too early"},
		{document(`{"secret":secret}`), "at byte 11"},
		{document(`{"secret"}`), "not valid JSON"},
		{document(`{1:2}`), "not valid JSON"},
		{document(`[1,]`), "not valid JSON"},
		{document(`[1}`), "not valid JSON"},
		{document(`]`), "not valid JSON"},
		{document(`{"\u12":1}`), "not valid JSON"},
		{document(`{} "secret"`), "at byte 4"},
		{document("\"secret\xff\""), "UTF-8"},
		{commit.Document{JSON: []byte("1")}, "no randomness"},
		{commit.Document{JSON: []byte("1"), Randomness: []byte{1}, MaxDepth: -1}, "maxDepth"},
		{commit.Document{JSON: []byte("1"), Randomness: []byte{1}, MaxDepth: commit.MaxTreeDepth + 1}, "maxDepth"},
		{commit.Document{JSON: make([]byte, commit.MaxBytes+1), Randomness: []byte{1}}, "bytes in a document"},
		{document(nested(commit.MaxNesting + 1)), "nesting"},
		{document(zeros(commit.MaxLeaves + 1)), "leaves in a document"},
		{document(zeros(commit.MaxValues)), "values in a document"},
		{document(`{"` + strings.Repeat("k", 1<<20) + `":` + zeros(commit.MaxPathBytes>>20) + "}"), "paths"},
	} {
		_, err := commit.Roots([]commit.Document{document("1"), c.doc, document("")})
		refusal, ok := errors.AsType[*commit.DocumentError](err)
		if !ok || refusal.Index != 1 || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%.30q: got %v, want %q of document 1", c.doc.JSON, err, c.want)
		}
	}
	if _, err := commit.Deep(document(zeros(commit.MaxDeepLeaves + 1))); err == nil {
		t.Error("Deep took more than MaxDeepLeaves")
	}
}

func TestUnbound(t *testing.T) {
	for text, want := range map[string][]string{
		`{"a":[1.50,-0,1E3,0.1,1e23,12e-9,"\ud834\udd1e","\\ud800"],"\ud800":null}`: nil,
		`{"a":[],"b":[{}]}`:               {`$["a"] is an empty array`, `$["b"][0] is an empty object`},
		`[9007199254740993,1e999,1e-999]`: {"$[0] is a number", "$[1] is a number", "$[2] is a number"},
		`{"a":1,"\u0061":"\ud800"}`:       {`$["a"] is a repeated key`, `$["a"] has a lone surrogate`},

		"[" + strings.Repeat("[],", 24) + "1]": append(slices.Repeat([]string{"$["}, 20), "4 more"),
	} {
		if got := commit.Unbound([]byte(text)); !slices.EqualFunc(got, want, strings.HasPrefix) {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestHexForms(t *testing.T) {
	for _, text := range []string{"0xabc", "ABC", "0X0aBc", "0x" + strings.Repeat("0", 61) + "abc"} {
		if got := must(commit.ParseHash(text)).String(); got != "0xabc" {
			t.Errorf("%s reads as %s", text, got)
		}
	}
	for _, text := range []string{"", "0x", "0xg", "-1", strings.Repeat("1", 65)} {
		if h, err := commit.ParseHash(text); err == nil {
			t.Errorf("%q reads as %v", text, h)
		}
	}
	if got := must(commit.ParseRandomness("000AB")).String(); got != "0x0000ab" {
		t.Errorf("randomness reads as %s", got)
	}
}

// BenchmarkRoots times records, and in turn their Poseidon hashes alone.
func BenchmarkRoots(b *testing.B) {
	docs := make([]commit.Document, 1024)
	for i := range docs {
		docs[i].Randomness = commit.NewRandomness()
		docs[i].JSON = fmt.Appendf(nil, `{"ts":"2026-08-26T04:12:07.%03dZ","server":"splunk-mcp","tool":"run_saved_search",`+
			`"actor":"agent:ops-bot","argsHash":"0x%064x","outcome":"ok","eventHash":"0x%064[2]x"}`, i%1000, i)
	}
	dst, inputs := make([]poseidon.Element, 7*len(docs)), make([]poseidon.Element, 21*len(docs))
	var whole, hashes float64
	for b.Loop() {
		start := b.Elapsed()
		must(commit.Roots(docs))
		middle := b.Elapsed()
		poseidon.Batch3(dst, inputs)
		poseidon.Batch2(dst, inputs[:2*len(dst)])
		whole, hashes = whole+float64(middle-start), hashes+float64(b.Elapsed()-middle)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(whole/float64(b.N*len(docs)), "ns/record")
	b.ReportMetric(hashes/float64(b.N*len(docs)), "poseidon-ns/record")
}
