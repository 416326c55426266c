package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"trailctl/ingest"
	"trailctl/reconcile"
)

const (
	foldFrom      = 10 // findings in a run
	listedDefault = 50 // entries for each verdict, so that no verdict crowds out another
	listedWithAll = 2000
	listedChanges = 12
	listedServers = 3
)

// A listing keeps the entries of a terminal report.
type listing struct {
	all     bool
	entries []entry
	listed  map[reconcile.Verdict]int
	omitted map[reconcile.Verdict]int64
	folded  bool
	opened  bool // some finding came with its original events
	run     run
}

// An entry is one finding, or one folded run. Its text is safe to print.
type entry struct {
	verdict reconcile.Verdict
	time    string    // sorts as text
	call    [4]string // time, server, tool and actor
	prose   string    // stands in place of call
	details []string
	remark  string // the place and the note
}

// A run is consecutive findings that differ only in their calls.
type run struct {
	first    []finding // up to foldFrom of them
	length   int64
	from, to ingest.Time
	servers  []string // up to one more than are listed
}

func (l *listing) add(f *finding) error {
	l.opened = l.opened || len(f.Original) > 0
	folds := !l.all && len(f.Changes) == 0 && f.Verdict != reconcile.Inserted && f.Kind != reconcile.AboutVault
	if first := l.run.first; !folds || len(first) > 0 && (f.Verdict != first[0].Verdict || f.Kind != first[0].Kind || f.Note != first[0].Note) {
		l.endRun()
	}
	if folds {
		l.run.add(f)
	} else if l.hasRoom(f.Verdict, 1) {
		l.entries = append(l.entries, entryOf(f))
	}
	return nil
}

func (l *listing) endRun() {
	r := &l.run
	if r.length < foldFrom {
		for i := range r.first {
			if l.hasRoom(r.first[i].Verdict, 1) {
				l.entries = append(l.entries, entryOf(&r.first[i]))
			}
		}
	} else if l.hasRoom(r.first[0].Verdict, r.length) {
		l.entries, l.folded = append(l.entries, r.entry()), true
	}
	*r = run{first: r.first[:0], servers: r.servers[:0]}
}

// hasRoom takes up one entry for so many findings, or else counts them as omitted.
func (l *listing) hasRoom(v reconcile.Verdict, findings int64) bool {
	if l.listed[v] < listedDefault || l.all && l.listed[v] < listedWithAll {
		l.listed[v]++
		return true
	}
	l.omitted[v] += findings
	return false
}

func (r *run) add(f *finding) {
	if r.length++; r.length <= foldFrom {
		r.first = append(r.first, *f)
	}
	if t := f.Record.Time; t.Valid {
		if !r.from.Valid || t.Millis < r.from.Millis {
			r.from = t
		}
		if !r.to.Valid || t.Millis > r.to.Millis {
			r.to = t
		}
	}
	if server := f.Record.Server; server != "" && len(r.servers) <= listedServers && !slices.Contains(r.servers, server) {
		r.servers = append(r.servers, server)
	}
}

func (r *run) entry() entry {
	e := entry{verdict: r.first[0].Verdict, time: r.from.String(), prose: count(r.length, nounOf(r.first[0].Kind)), remark: clip(r.first[0].Note, 500)}
	if r.from.Valid {
		e.prose += fmt.Sprintf(", %s to %s", r.from, r.to)
	}
	if len(r.servers) > listedServers {
		e.prose += ", on several servers"
	} else if len(r.servers) > 0 {
		e.prose += ", on " + clip(strings.Join(r.servers, ", "), 100)
	}
	return e
}

func entryOf(f *finding) entry {
	e := entry{verdict: f.Verdict, time: f.Record.Time.String(), remark: clip(f.Note, 500)}
	if r := f.Record; f.Kind == reconcile.AboutVault {
		e.prose, e.remark = e.remark, ""
	} else {
		for i, text := range []string{e.time, r.Server, toolOf(f), r.Actor} {
			e.call[i] = cmp.Or(clip(text, 48), "-")
		}
	}
	changes, _ := distinctChanges(f.Changes)
	for i, change := range changes {
		if i == listedChanges {
			e.details = append(e.details, "and "+humanize.Comma(int64(len(changes)-i))+" more")
			break
		}
		// Any edit changes the event's hash, so that is news only when nothing else shows.
		if change.Field != "eventHash" || len(changes) == 1 {
			e.details = append(e.details, changeLine(change))
		}
	}
	if f.Verdict == reconcile.Missing || f.Verdict == reconcile.Inserted {
		for _, event := range f.Original {
			e.details = append(e.details, "original: "+clipEvent(event, 400))
		}
	}
	for _, event := range f.Logged {
		e.details = append(e.details, "logged: "+clipEvent(event, 400))
	}
	if f.Verdict != reconcile.Intact && f.SourceFile != "" {
		place := clip(f.SourceFile, 200)
		if f.Line > 0 {
			place += fmt.Sprint(":", f.Line)
		}
		e.remark = strings.TrimSuffix(place+": "+e.remark, ": ")
	}
	return e
}

func changeLine(c reconcile.Change) string {
	if c.Registered == nil && c.Found == nil {
		return clip(c.Field, 120) + " differs"
	}
	limit := 120
	if isHash(c.Registered) && isHash(c.Found) {
		limit = 14
	}
	short := contrast(c, limit)
	return clip(c.Field, 120) + ": " + spell(short.Registered) + " → " + spell(short.Found)
}

// spell quotes a value whose ends would not show.
func spell(value *string) string {
	switch {
	case value == nil:
		return "(none)"
	case *value == "" || strings.TrimSpace(*value) != *value:
		return `"` + *value + `"`
	}
	return *value
}
