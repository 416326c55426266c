package ingest_test

import (
	"encoding/json/v2"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"trailctl/ingest"
	"trailctl/internal/event"
)

// pairs gives "tool>result" for each call and each lone response, sorted.
func (r result) pairs() (all []string) {
	for _, c := range slices.Concat(r.calls, r.others) {
		if c.Kind == event.Other && c.Role != event.LoneResponse {
			continue
		}
		var reply struct {
			Result struct {
				Content []struct {
					Text string `json:"text"`
				} `json:"content"`
			} `json:"result"`
		}
		text := ""
		if json.Unmarshal(c.Response.Raw, &reply) == nil && len(reply.Result.Content) > 0 {
			text = reply.Result.Content[0].Text
		} else if c.Response.Raw != nil {
			text = string(c.Record.Outcome)
		}
		all = append(all, c.Record.Tool+">"+text)
	}
	slices.Sort(all)
	return all
}

func timed(events []string) (rows []string) {
	for i, raw := range events {
		rows = append(rows, splunkRow(raw, time.Unix(1787745600+10*int64(i), 0).UTC().Format(time.RFC3339)))
	}
	return rows
}

func backward(all []string) []string {
	all = slices.Clone(all)
	slices.Reverse(all)
	return all
}

const (
	initialize  = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"clientInfo":{"name":"app"}}}`
	initialized = `{"jsonrpc":"2.0","id":1,"result":{"protocolVersion":"2025-06-18","serverInfo":{"name":"named"}}}`
	ping        = `{"jsonrpc":"2.0","id":1,"method":"ping"}`
	emptyResult = `{"jsonrpc":"2.0","id":1,"result":{}}`
	bareError   = `{"jsonrpc":"2.0","id":1,"error":{"code":-32602,"message":"no"}}`
)

func TestPairingInEitherOrder(t *testing.T) {
	for name, c := range map[string]struct{ events, want []string }{
		"1 is not \"1\"":    {[]string{request(1, "a"), request(`"1"`, "b"), response(`"1"`, "B"), response(1, "A")}, []string{"a>A", "b>B"}},
		"ids repeat":        {[]string{request(1, "a"), response(1, "A"), request(1, "b"), response(1, "B")}, []string{"a>A", "b>B"}},
		"both in flight":    {[]string{request(1, "a"), request(1, "b"), response(1, "A"), response(1, "B")}, []string{"a>A", "b>B"}},
		"never answered":    {[]string{request(1, "a"), initialize, initialized, request(1, "b"), response(1, "B")}, []string{"a>", "b>B"}},
		"cut at the start":  {[]string{response(2, "A"), initialize, initialized, request(2, "b"), response(2, "B")}, []string{">A", "b>B"}},
		"cut at each end":   {[]string{response(2, "A"), initialize, initialized, request(3, "b"), response(3, "B"), request(2, "c")}, []string{">A", "b>B", "c>"}},
		"the server's ping": {[]string{request(1, "a"), ping, emptyResult, response(1, "A")}, []string{"a>A"}},
		"sampling": {[]string{request(1, "a"), `{"jsonrpc":"2.0","id":1,"method":"sampling/createMessage"}`,
			`{"jsonrpc":"2.0","id":1,"result":{"role":"assistant","model":"m","content":{}}}`, response(1, "A")}, []string{"a>A"}},
		"a protocol error":  {[]string{request(1, "a"), bareError}, []string{"a>error"}},
		"another's error":   {[]string{ping, bareError}, nil},
		"a lone error":      {[]string{bareError}, []string{">error"}},
		"a lone list":       {[]string{`{"jsonrpc":"2.0","id":1,"result":{"tools":[]}}`}, nil},
		"a batch":           {[]string{"[" + request(1, "a") + "," + request(2, "b") + "]", "[" + response(2, "B") + "," + response(1, "A") + "]"}, []string{"a>A", "b>B"}},
		"more input needed": {[]string{request(1, "a"), `{"jsonrpc":"2.0","id":1,"result":{"resultType":"input_required"}}`}, []string{"a>unknown"}},
	} {
		t.Run(name, func(t *testing.T) {
			for _, log := range [][]string{c.events, backward(c.events), timed(c.events), backward(timed(c.events))} {
				got := read(t, lines(log...))
				same(t, got.pairs(), c.want)
				sameAfterParquet(t, got, ingest.Options{})
			}
		})
	}
}

func TestHalvesAreWhatTheWholeCallSaysTheyAre(t *testing.T) {
	rows := timed([]string{request(1, "a"), strings.Replace(response(1, "A"), "]}", `],"isError":true}`, 1)})
	whole := read(t, lines(rows...)).calls[0]
	same(t, whole.Record.Outcome, ingest.Failed)
	same(t, read(t, rows[0]).calls[0], whole.Only(event.Request))
	same(t, read(t, strings.Repeat(" ", len(rows[0]))+"\n"+rows[1]).others[0], whole.Only(event.Response))
}

func TestServersWithTheSameIDsStayApart(t *testing.T) {
	rows := timed([]string{request(1, "a"), request(1, "b"), response(1, "B"), response(1, "A")})
	for _, i := range []int{1, 2} {
		rows[i] = strings.Replace(rows[i], `"src"`, `"other"`, 1)
	}
	same(t, read(t, lines(rows...)).pairs(), []string{"a>A", "b>B"})
}

func TestTheServerNamesItself(t *testing.T) {
	events := []string{initialize, initialized, request(2, "a"), response(2, "A")}
	for _, log := range [][]string{events, backward(events)} {
		got := read(t, lines(log...))
		same(t, got.brief(), []string{"|named|a||ok"})
		same(t, got.calls[0].Origins, event.Origins{Server: event.FromSession})
	}
}

// The log spans several blocks. Its ids restart often, and some requests are never answered.
func TestLongLogs(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var events, want []string
	for i := 0; i < 9000; i += 2 {
		a, b := fmt.Sprint(i), fmt.Sprint(i+1)
		events = append(events, request(i%14, a), request(i%14+1, b), response(i%14+1, b))
		if want = append(want, b+">"+b, a+">"); random.IntN(50) > 0 {
			events, want[len(want)-1] = append(events, response(i%14, a)), a+">"+a
		}
	}
	slices.Sort(want)
	for name, log := range map[string][]string{"oldest first": events, "newest first": backward(events), "Splunk": backward(timed(events))} {
		t.Run(name, func(t *testing.T) { same(t, slices.Equal(read(t, lines(log...)).pairs(), want), true) })
	}
	shuffled := timed(events)
	inOrder := read(t, lines(shuffled...)).pairs()
	random.Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
	same(t, read(t, lines(shuffled...)).pairs(), inOrder)
}

func TestUnansweredRequestsAreReleasedAsReadingGoesOn(t *testing.T) {
	if testing.Short() {
		t.Skip("takes a few seconds")
	}
	const calls = 64
	var log strings.Builder
	for i := range calls {
		log.WriteString(lines(request(i, strings.Repeat("x", 1<<20))))
	}
	in, emitted, early := input(log.String()), 0, 0
	in.Progress = func(int64) { early = emitted }
	_, err := ingest.Read(t.Context(), in, ingest.Options{}, func(b ingest.Batch) error {
		if emitted += len(b.Calls); len(b.Calls) > 8 {
			t.Errorf("a batch has %d MiB", len(b.Calls))
		}
		return nil
	})
	if err != nil || emitted != calls || early == 0 {
		t.Errorf("%d calls, %d of them before the end, %v", emitted, early, err)
	}
}
