package commit_test

import (
	"bytes"
	"encoding/json/v2"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"trailctl/commit"
	"trailctl/internal/sdktest"
)

var (
	awkwardText = strings.Fields(`a b A 1 10 9 __proto__ $ ] [ \" \\ \/ / \b \f \n \r \t \u0000 \u001F \u007f \u0061
		\u2028 é 監 ｡ 😀 \ud83d \ude00 \uDBFF \ud7ff \ue000 \ufffd \uffff < s:`)
	awkwardNumbers = strings.Fields(`0 -0 -0.0 1 -1 1.0 1E2 1e21 -1e21 123456789012345678901234567890 1e-6 1e-7 0.1
		9007199254740993 -9223372036854775808 1.7976931348623157e308 1e309 -1e309 5e-324 1e-400 4503599627370496.5
		21888242871839275222246405745257275088548364400416034343698204186575808495617`)
)

type generator struct{ *rand.Rand }

func (g generator) pick(from ...string) string { return from[g.IntN(len(from))] }

func (g generator) list(limit int, separator string, item func() string) string {
	items := make([]string, g.IntN(limit+1))
	for i := range items {
		items[i] = item()
	}
	return strings.Join(items, separator)
}

func (g generator) text() string {
	return `"` + g.list(3, "", func() string { return g.pick(awkwardText...) }) + `"`
}

func (g generator) value(depth int) string {
	switch kind := g.IntN(6) + depth; {
	case depth > 0 && kind > 5:
		return "{" + g.list(5, ",", func() string { return g.text() + g.pick(":", " :\t") + g.value(depth-1) }) + "}"
	case depth > 0 && kind > 4:
		return "[" + g.list(4, g.pick(",", " , "), func() string { return g.value(depth - 1) }) + "]"
	}
	anyFloat := math.Float64frombits(g.Uint64() &^ (1 << 52)) // never infinite
	return g.pick(g.text(), g.text(), g.pick("null", "true", "false"), g.pick(awkwardNumbers...),
		strconv.FormatFloat(anyFloat, 'e', -1, 64), fmt.Sprint(g.NormFloat64()*math.Pow10(g.IntN(34)-10)))
}

func TestRandomDocumentsAgreeWithSDK(t *testing.T) {
	if testing.Short() {
		t.Skip("takes a few seconds")
	}
	g := generator{rand.New(rand.NewPCG(4, 4))}
	docs := make([]commit.Document, 2000)
	var requests bytes.Buffer
	for i := range docs {
		randomness := make([]byte, 30+g.IntN(4))
		for j := range randomness {
			randomness[j] = byte(g.Uint32())
		}
		docs[i] = commit.Document{JSON: []byte(g.value(2 + g.IntN(3))), Randomness: randomness, MaxDepth: max(0, g.IntN(30)-24)}
		fmt.Fprintf(&requests, "[%s,\"%x\",%d]\n", must(json.Marshal(string(docs[i].JSON))), randomness, docs[i].MaxDepth)
	}
	answers := slices.Collect(bytes.Lines(sdktest.Run(t, `
		import { readFileSync } from "node:fs";
		import { commitDeep } from "@lemmaoracle/sdk";
		for (const line of readFileSync(0, "utf8").trimEnd().split("\n")) {
			const [json, randomness, maxDepth] = JSON.parse(line);
			console.log(JSON.stringify(commitDeep(JSON.parse(json), { randomness, maxDepth })));
		}`, requests.Bytes())))
	if len(answers) != len(docs) {
		t.Fatalf("%d answers for %d documents", len(answers), len(docs))
	}
	roots, leaves := must(commit.Roots(docs)), 0
	for i, result := range must(commit.DeepAll(docs)) {
		checkResult(t, docs[i], result, bytes.TrimSpace(answers[i]))
		if roots[i] != result.Root {
			t.Errorf("%s: Roots gives %v, want %v", docs[i].JSON, roots[i], result.Root)
		}
		leaves += len(result.Leaves)
	}
	t.Logf("%d documents, %d leaves", len(docs), leaves)
}
