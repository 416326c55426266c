package reconcile

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"trailctl/internal/event"
	"trailctl/reconcile/internal/audit"
)

func missingAt(minute int, host, actor, tool string) Finding {
	return Finding{Verdict: Missing, Kind: AboutCall, Host: host, Record: event.Record{Time: event.At(int64(minute) * 60_000), Actor: actor, Tool: tool}}
}

func episodesOf(findings []Finding) []Episode {
	var s grouper
	for _, f := range findings {
		s.add(&f)
	}
	episodes, _ := s.finish()
	return episodes
}

func TestEpisodesSplitByPauseHostAndActor(t *testing.T) {
	findings := []Finding{
		missingAt(0, "gw1", "a", "x"), missingAt(15, "gw1", "a", "x"), missingAt(30, "gw1", "a", "y"),
		missingAt(20, "gw1", "b", "x"), missingAt(21, "gw1", "b", "x"), missingAt(22, "gw2", "a", "x"), missingAt(46, "gw1", "a", "x"),
	}
	want := []string{"3 0-30 [{gw1 3}] [{a 3}] [{x 2} {y 1}]", "2 20-21 [{gw1 2}] [{b 2}] [{x 2}]", "1 22-22 [{gw2 1}] [{a 1}] [{x 1}]", "1 46-46 [{gw1 1}] [{a 1}] [{x 1}]"}
	random := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		random.Shuffle(len(findings), func(i, j int) { findings[i], findings[j] = findings[j], findings[i] })
		var got []string
		for _, e := range episodesOf(findings) {
			got = append(got, fmt.Sprintf("%d %d-%d %v %v %v", e.Findings, e.Span.From.Minute(), e.Span.To.Minute(), e.Hosts.Largest, e.Actors.Largest, e.Tools.Largest))
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got  %q\nwant %q", got, want)
		}
	}
}

// However the findings lie, there are few episodes, and each count is that of the rows it stands for.
func TestEpisodesAreFewAndExact(t *testing.T) {
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 2))
		sizes := []int{1, 3, 5, 100, 1000}
		hosts, actors, tools, minutes := sizes[random.IntN(5)], sizes[random.IntN(5)], sizes[random.IntN(5)], 1<<random.IntN(24)
		findings := make([]Finding, 1+random.IntN(3000))
		sets := [2]*episodeSet{newEpisodeSet(), newEpisodeSet()}
		for i := range findings {
			findings[i] = missingAt(random.IntN(minutes), fmt.Sprint(random.IntN(hosts)), fmt.Sprint(random.IntN(actors)), fmt.Sprint(random.IntN(tools)))
			if random.IntN(50) == 0 {
				findings[i].Record.Time = event.Time{}
			}
			set := sets[random.IntN(1+int(seed%2))]
			if set.add(&findings[i]); set.stretches > setStretches || len(set.byHost) > setHosts {
				t.Fatalf("seed %d: %d stretches on %d hosts are kept", seed, set.stretches, len(set.byHost))
			}
		}
		sets[0].join(sets[1])
		episodes := sets[0].episodes()
		if len(episodes) > episodesPerSet {
			t.Fatalf("seed %d: %d episodes", seed, len(episodes))
		}
		for _, e := range episodes {
			rows := slices.DeleteFunc(slices.Clone(findings), func(f Finding) bool { return !e.Scattered && !isRowOf(e, f) })
			findings = slices.DeleteFunc(findings, func(f Finding) bool { return e.Scattered || isRowOf(e, f) })
			if int64(len(rows)) != e.Findings {
				t.Fatalf("seed %d: %+v has %d rows", seed, e, len(rows))
			}
			for _, share := range e.Tools.Largest {
				if n := len(slices.DeleteFunc(slices.Clone(rows), func(f Finding) bool { return f.Record.Tool != share.Name })); int64(n) != share.Findings {
					t.Fatalf("seed %d: %+v has %d rows", seed, share, n)
				}
			}
		}
		if len(findings) > 0 {
			t.Fatalf("seed %d: %d findings are in no episode", seed, len(findings))
		}
	}
}

func isRowOf(e Episode, f Finding) bool {
	host, oneHost := e.Hosts.Only()
	actor, oneActor := e.Actors.Only()
	if oneHost && f.Host != host || oneActor && f.Record.Actor != actor {
		return false
	}
	if e.Span == (Span{}) {
		return !f.Record.Time.Valid
	}
	return event.Span{From: event.TimeOf(e.Span.From), To: event.TimeOf(e.Span.To)}.Holds(f.Record.Time)
}

func TestOnlyUnsettledRowsKeepACheckFromBeingClean(t *testing.T) {
	for _, v := range Verdicts {
		tally := newTally(&audit.RegistryView{Trail: "pinned"}, event.Hash{}, false, nil)
		if err := tally.add(Finding{Verdict: v, Kind: AboutCall, Record: event.Record{Time: event.TimeOf(time.Now())}}); err != nil {
			t.Fatal(err)
		}
		s, clean := tally.conclude(), v == Intact || v == Explained || v == Erased
		if s.Result == Clean != clean || len(s.Episodes) == 0 != clean || s.Totals.Of(v) != 1 || s.Totals.Sum() != 1 {
			t.Errorf("%s: %+v", v, s)
		}
	}
}
