package ingest_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"trailctl/ingest"
)

func recorded(kind string, seq int, rest string) string {
	return fmt.Sprintf(`{"ts":%q,"recorder":%q,"session":"1000-A","seq":%d,"server":"s",%s}`, noon, kind, seq, rest)
}

func recordedCalls(seqs ...int) (all []string) {
	for _, seq := range seqs {
		all = append(all, recorded("whole", seq, `"tool":"t","args":{},"outcome":"ok","id":1`))
	}
	return all
}

func seen(ranges ...ingest.Range) []ingest.Series {
	return []ingest.Series{{Session: "1000-A", Server: "s", Seen: ranges}}
}

func TestRecordersTwoLinesAreOneCall(t *testing.T) {
	log := []string{
		recorded("request", 1, `"call":"1000-A/1","id":1,"tool":"first","actor":"a","args":{}`),
		recorded("request", 2, `"call":"1000-A/2","id":1,"tool":"second","actor":"b"`),
		recorded("request", 3, `"call":"1000-A/3","tool":"no id"`),
		recorded("request", 4, `"call":"1000-A/4","id":2,"method":"prompts/get","prompt":"p","actor":"a","args":{"tool":"x"}`),
		recorded("whole", 5, `"method":"resources/read","uri":"file:///a","actor":"a","error":{"code":1},"outcome":"error","id":3`),
		recorded("response", 6, `"call":"1000-A/1","id":1,"actor":"a","result":{},"outcome":"ok"`),
		recorded("response", 7, `"call":"1000-A/2","id":1,"actor":"b","error":{"code":1},"outcome":"denied","httpStatus":403`),
		recorded("response", 8, `"call":"1000-A/3","outcome":"error"`),
		recorded("response", 9, `"call":"1000-A/4","id":2,"method":"prompts/get","result":{},"outcome":"ok"`),
	}
	for range 2 {
		got := read(t, lines(log...))
		same(t, slices.Sorted(slices.Values(got.brief())), []string{noon + "|s|first|a|ok", noon + "|s|no id||error", noon + "|s|second|b|denied"})
		same(t, [2]int64{got.Paired, got.Others}, [2]int64{3, 3})
		same(t, got.Recorded, seen(ingest.Range{First: 1, Last: 9}))
		slices.Reverse(log)
	}
}

func TestRecordersNumbersAreSeenByEveryRoute(t *testing.T) {
	want := seen(ingest.Range{First: 1, Last: 2}, ingest.Range{First: 4, Last: 5})
	log := append(recordedCalls(4, 1, 2, 2), recorded("dropped", 5, `"recorderDropped":3`))
	same(t, read(t, lines(log...)).Recorded, want)
	same(t, read(t, lines(log...), ingest.Options{Shapes: []string{`{"shapes":[{"name":"noise","role":"skip","when":"seq=2"}]}`}}).Recorded, want)

	var rows, prefixed []string
	for _, line := range log {
		rows, prefixed = append(rows, splunkRow(line, noon)), append(prefixed, "app[7] audit: "+line)
	}
	same(t, read(t, lines(rows...)).Recorded, want)
	same(t, read(t, lines(prefixed...)).Recorded, want)

	long := recorded("whole", 4, `"tool":"t","args":"`+strings.Repeat("x", 20000)+`"`)
	rows[0] = splunkRow(long[:10000], noon)
	same(t, read(t, lines(rows...)).Recorded, want)
}

func TestOnlyARecordersLineIsNumbered(t *testing.T) {
	got := read(t, lines(
		`{"ts":"`+noon+`","server":"s","tool":"t","outcome":"ok","durationMs":2,"id":1,"session":"5MZQ3JX7KD2V6WHB4TRNYGCE7A","seq":3}`,
		recorded("whole", 9, `"jsonrpc":"2.0","method":"ping"`), recordedCalls(-1)[0]))
	same(t, got.Recorded, nil)
}

func TestShuffledNumbersAreJoinedAndHolesAreBounded(t *testing.T) {
	all, odd := rand.Perm(20001), []int{}
	for i := 1; i < 5000; i += 2 {
		odd = append(odd, i)
	}
	same(t, read(t, lines(recordedCalls(all...)...)).Recorded, seen(ingest.Range{First: 1, Last: 20000}))
	got := read(t, lines(recordedCalls(odd...)...)).Recorded[0].Seen
	same(t, [3]int64{int64(len(got)), got[0].First, got[len(got)-1].First}, [3]int64{1024, 1, 4999})
}
