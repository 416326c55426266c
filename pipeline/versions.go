package pipeline

import (
	"context"
	"slices"

	"trailctl/internal/compare"
	"trailctl/internal/event"
	"trailctl/internal/match"
	"trailctl/internal/trail"
)

// leftOver calls use with each waiting entry of a log, and the first of its events that the trail lacks.
type leftOver func(use func(e *event.Entry, half int, matches [2]compare.Match) error) error

// findVersions finds the entries that are changed forms of registered calls which
// the log covers and lacks. It maps each one's number among the waiting entries to
// the registered event.
func (r *reader) findVersions(ctx context.Context, l *compare.Log, file *logFile, left leftOver) (map[int]trail.Ref, error) {
	if file.coversNothing || !l.HasWaiting() {
		return nil, nil
	}
	lacked := r.lackedBy(l)
	if len(lacked) == 0 {
		return nil, nil
	}
	unpaired := compare.Unpaired{Folder: r.vault.StagingPath()}
	defer unpaired.Close()
	var numbers []int
	var times []event.Time
	number := 0
	err := left(func(e *event.Entry, half int, matches [2]compare.Match) error {
		if half != nothingLeft && (e.Kind == event.Call || e.Role == event.LoneResponse) {
			if err := unpaired.Add(r.index, compare.Leftover{Entry: e, Half: half, Anchor: max(matches[1-half].ID, match.None)}, r.covered); err != nil {
				return err
			}
			numbers, times = append(numbers, number), append(times, e.Events()[half].Time)
		}
		number++
		return nil
	})
	if err != nil {
		return nil, err
	}
	pairs, err := r.index.Pair(ctx, &unpaired, compare.Pairing{
		Lacked: func(_ *compare.Block, row compare.Row) match.ID {
			if i := slices.IndexFunc(row.Events[:], func(id match.ID) bool { return lacked[id] != nil }); i >= 0 {
				return row.Events[i]
			}
			return match.None
		},
		Partner: r.index.Partner,
		Read:    func(b *compare.Block) ([]trail.Entry, error) { return b.Read() },
	})
	for i, id := range pairs {
		if id != match.None && times[i] == r.index.Time(id) {
			lacked[id].addSameTime(times[i])
		}
	}
	versions := map[int]trail.Ref{}
	for i, id := range pairs {
		if id != match.None && lacked[id].isSecondVersion(r.index.Time(id), times[i], r.covered) {
			versions[numbers[i]] = r.index.RefOf(id)
		}
	}
	return versions, err
}

// A similarity measures how far a log is a copy of what the trail has of one server, host and source.
// Covering the same time is not enough: so does another host's log, a filtered
// export, and an export by index time that has one late event.
type similarity struct {
	// named says that the log names that host and source, or is the same file.
	// It is false for the new lines of a followed file.
	named bool

	had    int        // calls that the log has unchanged
	shared event.Span // their times
	lacked int        // calls that it covers and lacks

	outside         int // lacked calls outside the shared span
	outsideSameTime int // those of them that pair with an entry of the same time

	times event.Span // the shared span, widened by every pair of the same time
}

// addSameTime counts a lacked call that pairs with one of the same time.
func (sim *similarity) addSameTime(t event.Time) {
	sim.times.Add(t)
	if !sim.shared.Holds(t) {
		sim.outsideSameTime++
	}
}

// isSecondVersion reports whether a pair with these times is a second version. When in
// doubt it says no. Reconcile then still finds the registered call missing, whereas a
// wrong second version would be a false alarm in every later check.
func (sim *similarity) isSecondVersion(registered, found event.Time, covered event.Span) bool {
	switch inside := sim.shared.Holds(registered); {
	case sim.times.From == sim.times.To: // a log can be cut between two like calls of one instant
		return false
	case registered == found:
		return inside || sim.had >= sim.lacked || 2*sim.outsideSameTime > sim.outside
	case sim.lacked == 1:
		return true
	default:
		return inside && sim.had >= sim.lacked && covered.Holds(found)
	}
}

// lackedBy finds the registered calls that a log covers and lacks. It maps the first
// lacked event of each to the similarity for that call's server, host and source.
func (r *reader) lackedBy(l *compare.Log) map[match.ID]*similarity {
	x, whole := r.index, l.Span
	superseded := map[match.ID]bool{} // the log has another form of its call
	for _, link := range x.Links {
		if original, found := x.Find(link.Of); found && l.Has(link.ID) {
			superseded[original.First()] = true
		}
	}
	type serverKey struct {
		event.Stream
		server string
	}
	lacked, similarities := map[match.ID]*similarity{}, map[serverKey]*similarity{}
	for _, b := range x.Blocks {
		if b.Segment.Kind != event.Call || !b.Span.Overlaps(whole) {
			continue
		}
		sameFile := l.Name != "-" && slices.ContainsFunc(b.Run().Manifest.Sources, func(s trail.Source) bool { return s.Name == l.Name })
		for row := range x.Rows(b) {
			if row.Erased {
				continue
			}
			span, named := l.StreamSpan(row.Stream)
			if !named {
				span = whole
			}
			sim := similarities[serverKey{row.Stream, row.Server}]
			if sim == nil {
				sim = new(similarity)
				similarities[serverKey{row.Stream, row.Server}] = sim
			}
			sim.named = sim.named || named && !x.Following && (row.Stream != event.Stream{} || sameFile)
			lackedHalf := slices.IndexFunc(row.Events[:], func(id match.ID) bool { return id != match.None && !l.Has(id) && span.Holds(x.Time(id)) })
			if l.Has(row.First()) && !row.Untimed {
				sim.times.Add(x.Time(row.First()))
				sim.shared = sim.times
			}
			if lackedHalf >= 0 && !superseded[row.First()] {
				sim.lacked++
				lacked[row.Events[lackedHalf]] = sim
			} else if l.Has(row.First()) {
				sim.had++
			}
		}
	}
	for id, sim := range lacked {
		if sim.had == 0 && !sim.named {
			delete(lacked, id)
		} else if !sim.shared.Holds(x.Time(id)) {
			sim.outside++
		}
	}
	return lacked
}
