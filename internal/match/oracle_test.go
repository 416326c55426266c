package match_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"trailctl/internal/event"
	"trailctl/internal/match"
)

const (
	noon = int64(1_787_745_600_000)
	hour = int64(time.Hour / time.Millisecond)
)

// randomEvents draws from so few values that most events could be several others.
func randomEvents(random *rand.Rand, n int) []event.Event {
	// Each input has its own transports, and now and then a row that lacks a part.
	var transports []event.Transport
	for _, transport := range []event.Transport{event.Splunk, event.Docker} {
		if random.IntN(3) > 0 {
			transports = append(transports, transport)
		}
	}
	lacking, zoneless := random.Float64()*random.Float64(), random.IntN(3)
	events := make([]event.Event, n)
	for i := range events {
		e := &events[i]
		e.Hash = event.Hash{1 + byte(random.IntN(2))}
		for _, transport := range transports {
			layer := event.Layer{Transport: transport}
			if random.Float64() > lacking {
				layer.Host = []string{"a", "b"}[random.IntN(2)]
			}
			if random.Float64() > lacking {
				layer.Time = event.At(noon + []int64{0, 0, 1, hour, 20 * hour}[random.IntN(5)])
				if random.IntN(2) < zoneless {
					layer.Clock, layer.Time = layer.Time, event.At(layer.Time.Millis-hour)
				}
				e.Time, e.TimeOrigin = layer.Time, event.FromContainer
			}
			e.Context = append(e.Context, layer)
		}
	}
	return events
}

// largest tries every way to match logged events one to one, and returns the size of the best.
func largest(logged int, taken []bool, same func(logged, registered int) bool) int {
	if logged == 0 {
		return 0
	}
	best := largest(logged-1, taken, same)
	for i := range taken {
		if !taken[i] && same(logged-1, i) {
			taken[i] = true
			best = max(best, 1+largest(logged-1, taken, same))
			taken[i] = false
		}
	}
	return best
}

// entriesOf makes calls of some neighbours, which must not change how many events match.
func entriesOf(random *rand.Rand, events []event.Event) (entries []event.Entry) {
	for i, e := range events {
		if last := len(entries) - 1; i > 0 && !entries[last].Response.Exists() && random.IntN(2) == 0 {
			entries[last].Response = e
		} else {
			entries = append(entries, event.Entry{Request: e})
		}
	}
	return entries
}

func matchAll(index *match.Index, entries []event.Entry) (ids []match.ID) {
	log := index.NewLog(match.Mode{})
	var tickets []match.Ticket
	for i := range entries {
		offered := log.Offer(&entries[i])
		if tickets = append(tickets, offered[event.Request]); entries[i].Response.Exists() {
			tickets = append(tickets, offered[event.Response])
		}
	}
	log.Settle()
	for _, t := range tickets {
		ids = append(ids, log.Resolve(t))
	}
	return ids
}

func indexOf(entries []event.Entry) *match.Index {
	index := match.NewIndex()
	for _, e := range entries {
		if index.Add(&e.Request, match.Placing{Expected: true}); e.Response.Exists() {
			index.Add(&e.Response, match.Placing{Expected: true, Answers: true})
		}
	}
	return index
}

func TestAsManyMatchAsByBruteForce(t *testing.T) {
	for seed := range uint64(20_000) {
		random := rand.New(rand.NewPCG(seed, 0))
		registered := randomEvents(random, random.IntN(8))
		index := indexOf(entriesOf(random, registered))
		for range 2 { // an earlier log takes nothing from a later one
			logged, usual := randomEvents(random, random.IntN(8)), match.Usual{}
			for _, e := range logged {
				usual.Add(e.Context)
			}
			same := func(l, r int) bool {
				return logged[l].Hash == registered[r].Hash && match.Compatible(logged[l].Context, registered[r].Context, usual)
			}
			taken := map[match.ID]bool{}
			for l, id := range matchAll(index, entriesOf(random, logged)) {
				if id == match.None {
					continue
				}
				if taken[id] || !same(l, int(id)) {
					t.Fatalf("seed %d: event %d has the match %d, which is taken or is another event", seed, l, id)
				}
				taken[id] = true
			}
			if want := largest(len(logged), make([]bool, len(registered)), same); len(taken) != want {
				t.Fatalf("seed %d: %d matches, want %d", seed, len(taken), want)
			}
		}
	}
}

func TestCompatible(t *testing.T) {
	type layer = event.Layer
	at, splunk, docker := event.At, event.Splunk, event.Docker
	whole := layer{Transport: splunk, Host: "a", Source: "s", Time: at(noon)}
	for name, tt := range map[string]struct {
		logged, neighbour layer
		want              bool
	}{
		"the same":                          {logged: whole, want: true},
		"another host":                      {logged: layer{Transport: splunk, Host: "b", Source: "s", Time: at(noon)}},
		"another source":                    {logged: layer{Transport: splunk, Host: "a", Source: "t", Time: at(noon)}},
		"another time":                      {logged: layer{Transport: splunk, Host: "a", Source: "s", Time: at(noon + 1)}},
		"another transport":                 {logged: layer{Transport: docker, Host: "b", Time: at(noon + 1)}, want: true},
		"no row has a host":                 {logged: layer{Transport: splunk, Source: "s", Time: at(noon)}, want: true},
		"only this row lacks its host":      {logged: layer{Transport: splunk, Source: "s", Time: at(noon)}, neighbour: whole},
		"only this row lacks its container": {neighbour: whole},
		"a clock that can mean the time":    {logged: layer{Transport: splunk, Host: "a", Source: "s", Clock: at(noon + 9*hour)}, want: true},
		"a clock that is in no zone":        {logged: layer{Transport: splunk, Host: "a", Source: "s", Clock: at(noon + 1000)}},
		"a clock beyond every zone":         {logged: layer{Transport: splunk, Host: "a", Source: "s", Clock: at(noon + 15*hour)}},
		"only this row lacks its zone":      {logged: layer{Transport: splunk, Host: "a", Source: "s", Clock: at(noon + hour)}, neighbour: whole},
	} {
		usual := match.Usual{}
		usual.Add(event.Context{tt.logged})
		usual.Add(event.Context{tt.neighbour})
		if got := match.Compatible(event.Context{tt.logged}, event.Context{whole}, usual); got != tt.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

// BenchmarkTwins matches events from many hosts that all have one hash, so that only their contexts tell them apart.
func BenchmarkTwins(b *testing.B) {
	const twins = 100_000
	registered, logged := make([]event.Entry, twins), make([]event.Entry, twins)
	for i := range int64(twins) {
		twin := func(transport event.Transport, t event.Time) event.Entry {
			return event.Entry{Request: event.Event{Hash: event.Hash{1}, Time: t, Context: event.Context{{Transport: transport, Host: fmt.Sprint(i % 5000), Time: t}}}}
		}
		registered[i], logged[twins-1-i] = twin(event.Splunk, event.At(noon+1000*i)), twin(event.Docker, event.At(noon+1000*i+7))
	}
	for b.Loop() {
		matchAll(indexOf(registered), logged)
	}
}
