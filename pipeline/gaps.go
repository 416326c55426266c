package pipeline

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"trailctl/ingest"
	"trailctl/internal/trail"
)

// maxListed bounds the sessions that are named, and the gaps named for each.
const maxListed = 10

// recorderGaps says, in a sentence for each session, which lines a recorder wrote and no
// input has had. A gap that the earlier sources showed by themselves was reported then.
func recorderGaps(sources, earlier []trail.Source) (sentences []string) {
	if !slices.ContainsFunc(sources, func(s trail.Source) bool { return len(s.Recorded) > 0 }) {
		return nil
	}
	before, now := gapsIn(earlier), gapsIn(slices.Concat(earlier, sources))
	for _, session := range slices.Sorted(maps.Keys(now)) {
		found := now[session]
		// Later inputs only narrow a gap, so one that overlaps a known gap lies within it.
		found.missing = slices.DeleteFunc(found.missing, func(r ingest.Range) bool {
			return slices.ContainsFunc(before[session].missing, func(known ingest.Range) bool { return known.First <= r.First && r.Last <= known.Last })
		})
		if len(found.missing) > 0 {
			sentences = append(sentences, found.describe(session))
		}
	}
	if more := len(sentences) - maxListed; more > 0 {
		return append(sentences[:maxListed], "there are gaps in "+english.Plural(more, "more recorder session", ""))
	}
	return sentences
}

// gaps are the lines that one session lacks.
type gaps struct {
	server  string
	missing ingest.Ranges
}

// gapsIn returns the gaps of each session that has some.
//
// A trail may begin in the middle of a session. So first lines count as missing only
// if the trail has the first line of an older session of the same server.
func gapsIn(sources []trail.Source) map[string]gaps {
	watchedFrom := map[string]int64{} // by server, when the oldest session with its first line began
	for _, source := range sources {
		for _, s := range source.Recorded {
			from, watched := watchedFrom[s.Server]
			if len(s.Seen) > 0 && s.Seen[0].First == 1 && (!watched || s.Began().Millis < from) {
				watchedFrom[s.Server] = s.Began().Millis
			}
		}
	}
	all := map[string]gaps{}
	for session, s := range sessionsIn(sources) {
		var missing ingest.Ranges
		from, watched := watchedFrom[s.Server]
		next := int64(1)
		for i, r := range s.Seen {
			if r.First > next && (i > 0 || watched && from < s.Began().Millis) {
				missing = append(missing, ingest.Range{First: next, Last: r.First - 1})
			}
			next = r.Last + 1
		}
		if len(missing) > 0 {
			all[session] = gaps{s.Server, missing}
		}
	}
	return all
}

func (g gaps) describe(session string) string {
	var lines int64
	var numbers []string
	for _, r := range g.missing {
		lines += r.Last - r.First + 1
		if r.First == r.Last {
			numbers = append(numbers, fmt.Sprint(r.First))
		} else {
			numbers = append(numbers, fmt.Sprintf("%d to %d", r.First, r.Last))
		}
	}
	if len(numbers) > maxListed {
		numbers = append(numbers[:maxListed], "and more")
	}
	return fmt.Sprintf("a gap in the recorder's log of %q: no input has had %s of session %s (seq %s); "+
		"backfill any rotated file or export that was left out, and if there is none, the log was cut before it was protected",
		g.server, english.Plural(int(lines), "line", ""), session, strings.Join(numbers, ", "))
}

// sessionsIn merges the lines that the sources had of each recorder session.
func sessionsIn(sources []trail.Source) map[string]ingest.Series {
	sessions := map[string]ingest.Series{}
	for _, source := range sources {
		for _, s := range source.Recorded {
			s.Seen = append(sessions[s.Session].Seen, s.Seen...)
			sessions[s.Session] = s
		}
	}
	for name, s := range sessions {
		s.Seen = s.Seen.Merged()
		sessions[name] = s
	}
	return sessions
}

// latestSeries returns the recorder sessions that began last. One that is left
// out is older than all that stay, so its next lines are not taken for a gap.
func latestSeries(sources []trail.Source) []ingest.Series {
	const kept = 2000
	all := slices.SortedFunc(maps.Values(sessionsIn(sources)), func(a, b ingest.Series) int {
		return cmp.Or(cmp.Compare(a.Began().Millis, b.Began().Millis), cmp.Compare(a.Session, b.Session))
	})
	return all[max(0, len(all)-kept):]
}
