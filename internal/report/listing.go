package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"trailctl/internal/event"
	"trailctl/reconcile"
)

const (
	foldFrom      = 10 // findings in a series
	listedDefault = 50 // items for each verdict, so that no verdict crowds out another
	listedWithAll = 2000
	listedChanges = 12
	listedServers = 3
)

// A listing keeps the items of a terminal report.
type listing struct {
	all     bool
	items   []item
	listed  map[reconcile.Verdict]int
	omitted map[reconcile.Verdict]int64
	folded  bool
	opened  bool // some finding came with its original events
	series  series
}

// An item is one finding, or one folded series. Its text is safe to print.
type item struct {
	verdict reconcile.Verdict
	time    string    // sorts as text
	call    [4]string // time, server, tool and actor
	prose   string    // stands in place of call
	details []string
	remark  string // the place and the note
}

// A series is consecutive findings that differ only in their calls. A long one is listed as one item.
type series struct {
	first   []finding // up to foldFrom of them
	length  int64
	span    event.Span
	servers []string // up to one more than are listed
}

func (l *listing) add(f *finding) error {
	l.opened = l.opened || len(f.Original) > 0
	folds := !l.all && len(f.Changes) == 0 && f.Verdict != reconcile.Inserted && f.Kind != reconcile.AboutVault
	if !folds || !l.series.accepts(f) {
		l.endSeries()
	}
	if folds {
		l.series.add(f)
	} else if l.hasRoom(f.Verdict, 1) {
		l.items = append(l.items, itemOf(f))
	}
	return nil
}

func (l *listing) endSeries() {
	r := &l.series
	if r.length < foldFrom {
		for i := range r.first {
			if l.hasRoom(r.first[i].Verdict, 1) {
				l.items = append(l.items, itemOf(&r.first[i]))
			}
		}
	} else if l.hasRoom(r.first[0].Verdict, r.length) {
		l.items = append(l.items, r.item())
		l.folded = true
	}
	*r = series{first: r.first[:0], servers: r.servers[:0]}
}

// hasRoom takes up one item for so many findings, or else counts them as omitted.
func (l *listing) hasRoom(v reconcile.Verdict, findings int64) bool {
	if l.listed[v] < listedDefault || l.all && l.listed[v] < listedWithAll {
		l.listed[v]++
		return true
	}
	l.omitted[v] += findings
	return false
}

func (r *series) accepts(f *finding) bool {
	return len(r.first) == 0 || f.Verdict == r.first[0].Verdict && f.Kind == r.first[0].Kind && f.Note == r.first[0].Note
}

func (r *series) add(f *finding) {
	r.length++
	if r.length <= foldFrom {
		r.first = append(r.first, *f)
	}
	r.span.Add(f.Record.Time)
	if server := f.Record.Server; server != "" && len(r.servers) <= listedServers && !slices.Contains(r.servers, server) {
		r.servers = append(r.servers, server)
	}
}

func (r *series) item() item {
	e := item{verdict: r.first[0].Verdict, time: r.span.From.String(), prose: count(r.length, nounOf(r.first[0].Kind)), remark: clip(r.first[0].Note, 500)}
	if !r.span.IsZero() {
		e.prose += fmt.Sprintf(", %s to %s", r.span.From, r.span.To)
	}
	if len(r.servers) > listedServers {
		e.prose += ", on several servers"
	} else if len(r.servers) > 0 {
		e.prose += ", on " + clip(strings.Join(r.servers, ", "), 100)
	}
	return e
}

func itemOf(f *finding) item {
	e := item{verdict: f.Verdict, time: f.Record.Time.String(), remark: clip(f.Note, 500)}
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
		for _, text := range f.Original {
			e.details = append(e.details, "original: "+clipEvent(text, 400))
		}
	}
	for _, text := range f.Logged {
		e.details = append(e.details, "logged: "+clipEvent(text, 400))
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
