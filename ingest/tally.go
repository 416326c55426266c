package ingest

import (
	"cmp"
	"slices"
)

// A Tally counts calls by server, and the fields that were null. The zero Tally is ready for use.
type Tally struct {
	Calls   int64
	servers map[string]int64
	nulls   [5]int64
}

// A Count is how many calls something applies to.
type Count struct {
	Name  string
	Calls int64
}

// Add counts calls.
func (t *Tally) Add(calls []Call) {
	const maxServers = 10_000 // a hostile log could name one for each call
	if t.servers == nil {
		t.servers = map[string]int64{}
	}
	t.Calls += int64(len(calls))
	for i := range calls {
		r := &calls[i].Record
		if len(t.servers) < maxServers || t.servers[r.Server] > 0 {
			t.servers[r.Server]++
		}
		for field, null := range [...]bool{!r.Time.Valid, r.Server == "", r.Tool == "", r.Actor == "", r.ArgsHash == ""} {
			if null {
				t.nulls[field]++
			}
		}
	}
}

// Servers returns the first 10,000 servers that were seen, busiest first. The empty name is null.
func (t *Tally) Servers() (counts []Count) {
	for name, calls := range t.servers {
		counts = append(counts, Count{name, calls})
	}
	slices.SortFunc(counts, func(a, b Count) int { return cmp.Or(cmp.Compare(b.Calls, a.Calls), cmp.Compare(a.Name, b.Name)) })
	return counts
}

// Nulls returns the fields that were null in some call, in the record's order.
func (t *Tally) Nulls() (counts []Count) {
	for field, name := range [...]string{"ts", "server", "tool", "actor", "argsHash"} {
		if t.nulls[field] > 0 {
			counts = append(counts, Count{name, t.nulls[field]})
		}
	}
	return counts
}
