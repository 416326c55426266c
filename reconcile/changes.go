package reconcile

import (
	"cmp"
	"slices"

	"trailctl/internal/event"
)

// changesOf returns a modified entry's record as the log has it, how that differs,
// and a note. Ours is the registered entry. Theirs is the log's, or nil if the log only
// lacks one of the events. An event that is unchanged keeps its registered fields, as
// does a field that one side took from outside the event and the other cannot confirm.
func changesOf(ours, theirs *event.Entry, differ [2]bool) (*event.Record, []Change, string) {
	logged := cmp.Or(theirs, &event.Entry{Record: event.Record{Outcome: event.Unknown}})
	registered, found := &ours.Record, ours.Record
	request, response := counterpart(ours, logged, event.Request), counterpart(ours, logged, event.Response)
	if differ[event.Request] {
		found.EventHash = request.Hash
	}
	// The same text with another label was only read in another way.
	if differ[event.Request] && request.Exists() {
		found.Actor = comparableLabel(registered.Actor, logged.Record.Actor, ours.Origins.Actor, logged.Origins.Actor)
		if request.Hash != ours.Request.Hash {
			found.Tool, found.ArgsHash = logged.Record.Tool, logged.Record.ArgsHash
		}
		if !ours.Response.Exists() && !response.Exists() {
			found.Outcome = logged.Record.Outcome
		}
	}
	if theirs != nil {
		found.Server = comparableLabel(registered.Server, logged.Record.Server, ours.Origins.Server, logged.Origins.Server)
	}
	if differ[event.Response] {
		found.ResultHash, found.Outcome = response.Hash, cmp.Or(logged.Record.Outcome, registered.Outcome)
	}
	times := [2]event.Time{registered.Time, ours.Response.StatedTime()}
	for half, ev := range [...]*event.Event{request, response} {
		own := ours.Events()[half].TimeOrigin != event.FromContainer && ev.TimeOrigin != event.FromContainer
		if differ[half] && ev.Exists() && (own || times[half].Valid && ev.StatedTime().Valid) {
			times[half] = ev.StatedTime()
		}
	}
	if ours.Request.Exists() {
		found.Time = times[event.Request]
	}
	changes := appendChange(diffRecords(registered, &found), "resultTs", ours.Response.StatedTime().String(), times[event.Response].String())
	for half, ev := range [...]*event.Event{request, response} {
		if len(changes) == 0 && differ[half] && ev.Exists() {
			changes = diffContexts(ours.Events()[half].Context, ev.Context)
		}
	}
	return &found, changes, describeChange(ours, theirs, differ, changes)
}

// counterpart returns the log's event that stands for one of a registered entry's.
// The same text can be read as a lone response on one side, and not on the other.
func counterpart(ours, theirs *event.Entry, half int) *event.Event {
	if own := ours.Events()[half]; !theirs.Events()[half].Exists() && own.Exists() && theirs.First().Hash == own.Hash {
		return theirs.First()
	}
	return theirs.Events()[half]
}

// comparableLabel returns the label that was found if both sides have theirs from the event, or both from
// a container. Otherwise a difference means nothing, and it returns the registered one.
func comparableLabel(registered, found string, a, b event.Origin) string {
	if a == b && (a == event.FromEvent || a == event.FromContainer) {
		return found
	}
	return registered
}

func diffRecords(a, b *event.Record) (changes []Change) {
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

// diffContexts lists what a container said of the registered event, and does not say of the logged one.
func diffContexts(registered, logged event.Context) (changes []Change) {
	for _, ours := range registered {
		theirs := *cmp.Or(logged.Find(ours.Transport), &event.Layer{})
		source := "source"
		if field, ok := ours.Transport.Field(); ok {
			source = field
		}
		for _, part := range [...][3]string{
			{"containerTs", cmp.Or(ours.Time, ours.Clock).String(), cmp.Or(theirs.Time, theirs.Clock).String()},
			{"host", ours.Host, theirs.Host}, {source, ours.Source, theirs.Source},
		} {
			if part[1] != "" {
				changes = appendChange(changes, part[0], part[1], part[2])
			}
		}
	}
	return changes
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

// namesAField reports whether a change says more than that an event differs.
func namesAField(c Change) bool { return c.Field != "eventHash" && c.Field != "resultHash" }

func describeChange(ours, theirs *event.Entry, differ [2]bool, changes []Change) string {
	switch {
	case theirs == nil && differ[event.Request]:
		return "the log has the call's response, and not its request"
	case theirs == nil:
		return "the log has the call's request, and not its response"
	case theirs.Record.Outcome == event.Unreadable && ours.Record.Outcome != event.Unreadable:
		return "the log's event can no longer be read"
	case !slices.ContainsFunc(changes, namesAField):
		return "the event changed in a part that the record does not name"
	}
	return ""
}
