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
// the log covers and lacks. It returns, by their number among the waiting, the calls' events.
func (r *reader) findVersions(ctx context.Context, l *compare.Log, file *logFile, left leftOver) (map[int]trail.Ref, error) {
	if file.coversNothing || !l.HasWaiting() {
		return nil, nil
	}
	c := r.coverOf(l)
	if len(c.lacked) == 0 {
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
			if i := slices.IndexFunc(row.Events[:], func(id match.ID) bool { return c.lacked[id] != nil }); i >= 0 {
				return row.Events[i]
			}
			return match.None
		},
		Partner: r.index.Partner,
		Read:    func(b *compare.Block) ([]trail.Entry, error) { return b.Read() },
	})
	for i, id := range pairs {
		if id != match.None && times[i] == r.index.Time(id) {
			c.lacked[id].addInPlace(times[i])
		}
	}
	versions := map[int]trail.Ref{}
	for i, id := range pairs {
		if id != match.None && c.lacked[id].admits(r.index.Time(id), times[i], r.covered) {
			versions[numbers[i]] = r.index.RefOf(id)
		}
	}
	return versions, err
}

// A cover says which registered calls a log covers and lacks, and what else it has of their server.
type cover struct{ lacked map[match.ID]*likeness }

// A likeness measures how far a log is a copy of what the trail has of one server, host and source.
// Covering the same time is not enough: so does another host's log, a filtered
// export, and an export by index time that has one late event.
type likeness struct {
	named  bool       // the log names that host and source, or is the same file, and is not the next of a followed one
	had    int        // calls that it has unchanged
	shared event.Span // their times
	lacked int

	// Of those that it lacks, how many lie outside the shared span, and how many of these pair in place.
	outside, outsideInPlace int

	times event.Span // of the calls that it has, unchanged or in place
}

// addInPlace counts a lacked call that pairs with one of the same time.
func (k *likeness) addInPlace(t event.Time) {
	if k.times.Add(t); !k.shared.Holds(t) {
		k.outsideInPlace++
	}
}

// admits reports whether a pair with these times is a second version. When in doubt it is
// not: the registered call is then still missing from that log, while a wrong second version is an alarm for good.
func (k *likeness) admits(registered, found event.Time, covered event.Span) bool {
	switch inside := k.shared.Holds(registered); {
	case k.times.From == k.times.To: // a log can be cut between two like calls of one instant
		return false
	case registered == found:
		return inside || k.had >= k.lacked || 2*k.outsideInPlace > k.outside
	case k.lacked == 1:
		return true
	default:
		return inside && k.had >= k.lacked && covered.Holds(found)
	}
}

func (r *reader) coverOf(l *compare.Log) cover {
	x, whole := r.index, l.Span
	superseded := map[match.ID]bool{} // the log has another form of its call
	for _, link := range x.Links {
		if original, found := x.Find(link.Of); found && l.Has(link.ID) {
			superseded[original.First()] = true
		}
	}
	type served struct {
		event.Stream
		server string
	}
	c, likenesses := cover{map[match.ID]*likeness{}}, map[served]*likeness{}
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
			k := likenesses[served{row.Stream, row.Server}]
			if k == nil {
				k = new(likeness)
				likenesses[served{row.Stream, row.Server}] = k
			}
			k.named = k.named || named && !x.Following && (row.Stream != event.Stream{} || sameFile)
			lacked := slices.IndexFunc(row.Events[:], func(id match.ID) bool { return id != match.None && !l.Has(id) && span.Holds(x.Time(id)) })
			if l.Has(row.First()) && !row.Untimed {
				k.times.Add(x.Time(row.First()))
				k.shared = k.times
			}
			if lacked >= 0 && !superseded[row.First()] {
				k.lacked, c.lacked[row.Events[lacked]] = k.lacked+1, k
			} else if l.Has(row.First()) {
				k.had++
			}
		}
	}
	for id, k := range c.lacked {
		if k.had == 0 && !k.named {
			delete(c.lacked, id)
		} else if !k.shared.Holds(x.Time(id)) {
			k.outside++
		}
	}
	return c
}
