package reconcile

import (
	"strings"

	"trailctl/ingest"
	"trailctl/internal/trail"
)

// facts are a call's server and stream, and its actor where the event does not
// give it. They are all, time aside, that two identical events can differ in.
type facts struct {
	server, actor string
	origins       ingest.Origins
	stream        ingest.Stream
}

type factsID uint32

// A factsTable numbers the few distinct facts of a trail.
type factsTable struct {
	ids  map[facts]factsID
	list []facts

	// sessionNames are the servers and actors that the trail took from a connection's opening.
	sessionNames map[string]bool
}

func newFactsTable() factsTable {
	return factsTable{ids: map[facts]factsID{}, sessionNames: map[string]bool{}}
}

func factsOf(r *ingest.Record, hints *trail.Hints) facts {
	f := facts{server: r.Server, origins: hints.Origins, stream: hints.Stream}
	if f.origins.Actor != ingest.FromEvent {
		f.actor = r.Actor
	}
	return f
}

func (t *factsTable) register(f facts) factsID {
	if id, known := t.ids[f]; known {
		return id
	}
	return t.add(f)
}

func (t *factsTable) add(f facts) factsID {
	for _, name := range []*string{&f.server, &f.actor, &f.stream.Host, &f.stream.Source} {
		*name = strings.Clone(*name) // or it would keep its whole column
	}
	id := factsID(len(t.list))
	t.ids[f], t.list = id, append(t.list, f)
	if f.origins.Server == ingest.FromSession {
		t.sessionNames[f.server] = true
	}
	if f.origins.Actor == ingest.FromSession {
		t.sessionNames[f.actor] = true
	}
	return id
}

// agree reports whether a log's event can be a registered one that has the same hash.
func (t *factsTable) agree(registered factsID, found facts) bool {
	r := &t.list[registered]
	return !t.contradicts(r.server, found.server, r.origins.Server, found.origins.Server) &&
		!t.contradicts(r.actor, found.actor, r.origins.Actor, found.origins.Actor) &&
		!clash(r.stream.Host, found.stream.Host) && !clash(r.stream.Source, found.stream.Source)
}

func clash(a, b string) bool { return a != b && a != "" && b != "" }

// confirms reports whether a log's event has all that a registered one took from its container.
func (t *factsTable) confirms(registered factsID, found facts) bool {
	r := &t.list[registered]
	return r.origins.Server != ingest.FromContainer || found.origins.Server == ingest.FromContainer
}

// contradicts compares a value from outside the event, where both sides have it
// from the same kind of place. Which connection a call is on can depend on the
// order of rows, so there only a name that the trail never saw counts.
func (t *factsTable) contradicts(registered, found string, a, b ingest.Origin) bool {
	if a != b || registered == found {
		return false
	}
	return a == ingest.FromContainer || a == ingest.FromSession && !t.sessionNames[found]
}
