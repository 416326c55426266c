package reconcile

import (
	"cmp"
	"errors"
	"slices"

	"trailctl/ingest"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/seal"
)

// changes returns a modified call's record as the log has it, and how that
// differs. A half that the log has unchanged keeps its registered fields, as
// does a field that one side took from outside the event and the other cannot confirm.
func (c *check) changes(call *trail.Call, s *slot, partner *stray) (*ingest.Record, []Change) {
	if partner == nil {
		partner = &stray{record: ingest.Record{Outcome: ingest.Unknown}}
	}
	registered, theirs := &call.Record, &partner.record
	found := *registered
	if s.lacks(trail.Request) {
		found.EventHash = theirs.EventHash
	}
	if s.lacks(trail.Request) && !theirs.EventHash.IsZero() {
		found.Tool, found.ArgsHash = theirs.Tool, theirs.ArgsHash
		found.Actor = c.confirmed(registered.Actor, theirs.Actor, call.Hints.Origins.Actor, partner.hints.Origins.Actor)
		if registered.ResultHash.IsZero() && theirs.ResultHash.IsZero() {
			found.Outcome = theirs.Outcome
		}
	}
	if partner.paired {
		found.Server = c.confirmed(registered.Server, theirs.Server, call.Hints.Origins.Server, partner.hints.Origins.Server)
	}
	if s.lacks(trail.Response) {
		found.ResultHash, found.Outcome = theirs.ResultHash, theirs.Outcome
	}
	times := [2]ingest.Time{registered.Time, call.Hints.ResultTime}
	ours, logged := trail.Halves(registered, &call.Hints), trail.Halves(theirs, &partner.hints)
	for i := range times {
		own := !ours[i].Borrowed && !logged[i].Borrowed
		if s.lacks(i) && !logged[i].Hash.IsZero() && (own || ours[i].Time.Valid && logged[i].Time.Valid) {
			times[i] = logged[i].Time
		}
	}
	found.Time = times[trail.Request]
	changes := appendChange(diffRecords(registered, &found), "resultTs", call.Hints.ResultTime.String(), times[trail.Response].String())
	if len(changes) == 0 { // only the container's word for where it was logged
		a, b := call.Hints.Stream, partner.hints.Stream
		changes = appendChange(appendChange(nil, "host", a.Host, cmp.Or(b.Host, a.Host)), "source", a.Source, cmp.Or(b.Source, a.Source))
	}
	return &found, changes
}

func (c *check) confirmed(registered, found string, a, b ingest.Origin) string {
	if a == ingest.FromEvent && b == ingest.FromEvent || c.index.facts.contradicts(registered, found, a, b) {
		return found
	}
	return registered
}

func diffRecords(a, b *ingest.Record) (changes []Change) {
	if a.Time != b.Time {
		changes = appendChange(changes, "ts", a.Time.String(), b.Time.String())
	}
	changes = appendChange(changes, "server", a.Server, b.Server)
	changes = appendChange(changes, "tool", a.Tool, b.Tool)
	changes = appendChange(changes, "actor", a.Actor, b.Actor)
	changes = appendChange(changes, "argsHash", a.ArgsHash, b.ArgsHash)
	changes = appendChange(changes, "outcome", string(a.Outcome), string(b.Outcome))
	changes = appendChange(changes, "eventHash", a.EventHash.String(), b.EventHash.String())
	return appendChange(changes, "resultHash", a.ResultHash.String(), b.ResultHash.String())
}

// appendChange adds a change, if there is one. An empty value is null.
func appendChange(changes []Change, field, registered, found string) []Change {
	if registered == found {
		return changes
	}
	return append(changes, Change{field, orNull(registered), orNull(found)})
}

func orNull(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func describeChange(call *trail.Call, s *slot, partner *stray, changes []Change) string {
	named := slices.ContainsFunc(changes, func(c Change) bool { return c.Field != "eventHash" && c.Field != "resultHash" })
	switch {
	case partner == nil && s.lacks(trail.Request):
		return "the log has the call's response, and not its request"
	case partner == nil:
		return "the log has the call's request, and not its response"
	case partner.record.Outcome == ingest.Unreadable && call.Record.Outcome != ingest.Unreadable:
		return "the log's event can no longer be read"
	case !named:
		return "the event changed in a part that the record does not name"
	}
	return ""
}

const shownBytesPerBlock = 32 << 20

// A revealer opens one block's events.
type revealer struct {
	events *vault.EventReader
	room   int // for originals
}

// reveal adds a call's registered events to its finding, and what changed inside them.
func (r *revealer) reveal(f *Finding, call *trail.Call, s *slot, partner *stray) {
	events, err := r.events.Of(call)
	if errors.Is(err, seal.ErrWrongKey) {
		f.addNote("no --key opens its events")
		return
	} else if err != nil {
		f.addNote("its events cannot be shown: " + err.Error())
		return
	}
	if size := len(events[0]) + len(events[1]); size <= r.room {
		f.Original, r.room = stringsOf(events.Texts()), r.room-size
	} else {
		f.addNote("its events are too large to show here; export --key writes them")
	}
	if partner == nil || len(f.Changes) == 0 {
		return
	}
	if partner.events == nil {
		f.addNote("too many events changed to compare them all; narrow the scope to see inside this one")
		return
	}
	for i, root := range []string{"$", "response $"} {
		if s.lacks(i) && len(partner.events[i]) > 0 {
			f.Changes = append(f.Changes, diffEvents(root, events[i], partner.events[i])...)
		}
	}
}

func stringsOf(events []trail.EventText) (texts []string) {
	for _, event := range events {
		texts = append(texts, string(event))
	}
	return texts
}
