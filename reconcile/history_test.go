package reconcile_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/csv"
	"encoding/json/v2"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"trailctl/ingest"
)

// An occurrence is an event of a true history.
type occurrence struct {
	text, host    string
	time, indexed int64 // in milliseconds
}

// A history is what really happened on a few hosts.
type history struct {
	occurrences []occurrence // in order of time
	calls       int64
	dated       bool // the events have their own times, so they need no container
}

// randomHistory draws from few values, so that many events are identical and many times equal.
func randomHistory(random *rand.Rand) history {
	h := history{dated: random.IntN(2) == 0}
	pick := func(values ...string) string { return values[random.IntN(len(values))] }
	start, length := time.Now().Add(-2*time.Hour).Truncate(time.Second).UnixMilli(), 2+random.IntN([]int{5, 30, 150}[random.IntN(3)])
	for host := range 1 + random.IntN(3) {
		now := start
		add := func(text string) {
			h.occurrences = append(h.occurrences, occurrence{text: text, host: fmt.Sprint("host-", host), time: now})
		}
		for i := range length {
			now += []int64{0, 0, 1, 1000, 1000, 5000}[random.IntN(6)]
			id, tool, path := random.IntN(3), pick("read", "write"), pick("/a", "/b")
			switch isCall := i == 0 || random.IntN(4) > 0; {
			case h.dated && isCall:
				h.calls++
				add(fmt.Sprintf(`{"ts":%d,"server":"files","tool":%q,"actor":%q,"args":{"path":%q},"outcome":"ok"}`, now, tool, pick("ann", "bo"), path))
			case h.dated:
				add(fmt.Sprintf(`{"timestamp":%d,"jsonrpc":"2.0","id":%d,"method":"ping"}`, now, id))
			case isCall:
				h.calls++
				add(fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":%q,"arguments":{"path":%q}}}`, id, tool, path))
				if now += []int64{0, 1, 1000}[random.IntN(3)]; random.IntN(10) > 0 {
					add(fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"result":{"content":[],"isError":%s}}`, id, pick("false", "false", "true")))
				}
			case random.IntN(3) == 0:
				add("worker " + pick("started", "idle"))
			default:
				add(fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q}`, id, pick("ping", "ping", "resources/list")))
				add(fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"result":{}}`, id))
			}
		}
	}
	slices.SortStableFunc(h.occurrences, func(a, b occurrence) int { return cmp.Compare(a.time, b.time) })

	// Occurrences that nothing tells apart are indexed together.
	delays := map[occurrence]int64{}
	for i, o := range h.occurrences {
		if _, drawn := delays[o]; !drawn {
			delays[o] = random.Int64N(30_000) * int64(random.IntN(12)/11)
		}
		h.occurrences[i].indexed = o.time + delays[o]
	}
	return h
}

// exports cuts a history into nights, and some nights into a file for each host. A night has
// what was indexed since the one before, or else reaches back by time, far enough for every late event.
func (h history) exports(random *rand.Rand) (nights [][][]occurrence) {
	cuts := []int64{0, 1 << 62}
	for range random.IntN(4) {
		cuts = append(cuts, h.occurrences[random.IntN(len(h.occurrences))].indexed)
	}
	slices.Sort(cuts)
	byIndexTime := random.IntN(3) == 0
	for i, to := range cuts[1:] {
		isNew := func(o occurrence) bool { return cuts[i] <= o.indexed && o.indexed < to }
		from, byHost := cuts[i]-int64(random.IntN(2))*random.Int64N(20_000), random.IntN(3) == 0
		if first := slices.IndexFunc(h.occurrences, isNew); first >= 0 {
			from = min(from, h.occurrences[first].time)
		}
		var files [][]occurrence
		for _, o := range h.occurrences {
			if !isNew(o) && (byIndexTime || o.time < from || o.indexed >= to) {
				continue
			}
			at := slices.IndexFunc(files, func(file []occurrence) bool { return !byHost || file[0].host == o.host })
			if at < 0 {
				at, files = len(files), append(files, nil)
			}
			files[at] = append(files[at], o)
		}
		if files != nil {
			nights = append(nights, files)
		}
	}
	return nights
}

// A route is a way in which occurrences reach a file.
type route struct {
	container string // json, csv, or none
	order     int
	parquet   bool
}

func randomRoute(random *rand.Rand, containers ...string) route {
	return route{containers[random.IntN(len(containers))], random.IntN(3), random.IntN(5) == 0}
}

func (r route) write(random *rand.Rand, path string, log []occurrence) ingest.Input {
	switch log = slices.Clone(log); r.order {
	case 1:
		slices.Reverse(log)
	case 2:
		random.Shuffle(len(log), func(i, j int) { log[i], log[j] = log[j], log[i] })
	}
	var text bytes.Buffer
	table := csv.NewWriter(&text)
	if r.container == "csv" {
		must(0, table.Write([]string{"_time", "host", "source", "_raw"}))
	}
	for _, o := range log {
		row := struct {
			Time   string `json:"_time,omitempty"`
			Host   string `json:"host,omitempty"`
			Source string `json:"source"`
			Raw    string `json:"_raw"`
		}{"", o.host, "/var/log/mcp.log", o.text}
		if o.time != 0 {
			row.Time = time.UnixMilli(o.time).UTC().Format("2006-01-02T15:04:05.000Z")
		}
		switch r.container {
		case "json":
			fmt.Fprintf(&text, `{"preview":false,"result":%s}`+"\n", must(json.Marshal(row)))
		case "csv":
			must(0, table.Write([]string{row.Time, row.Host, row.Source, row.Raw}))
		default:
			text.WriteString(o.text + "\n")
		}
	}
	table.Flush()
	must(0, os.WriteFile(path, text.Bytes(), 0o600))
	if r.parquet {
		var saved bytes.Buffer
		writer := ingest.NewParquetWriter(&saved, ingest.Options{})
		source := must(ingest.Read(context.Background(), ingest.Input{Name: path}, ingest.Options{}, func(b ingest.Batch) error { return writer.Write(path, b) }))
		must(0, writer.Close([]ingest.Source{source}))
		must(0, os.WriteFile(path, saved.Bytes(), 0o600))
	}
	return ingest.Input{Name: path}
}
