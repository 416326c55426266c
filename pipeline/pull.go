package pipeline

import (
	"context"
	"time"

	"trailctl/internal/event"
	"trailctl/internal/trail"
)

// A Pull says which index times a backfill asked Splunk for.
type Pull struct {
	From  time.Time `json:"indexed_from,omitzero"` // zero for the beginning
	Until time.Time `json:"indexed_until"`
	Whole bool      `json:"whole"` // the next backfill goes on from Until
}

// pull reads what Splunk has indexed since the last whole pull. The new cursor
// goes into the run's manifest, so it is stored with the events or not at all.
func (r *reader) pull(ctx context.Context) error {
	id := event.Hash(r.splunk.ID())
	var cursors []time.Time
	for _, source := range r.earlier {
		if source.Cursor.Search == id {
			cursors = append(cursors, source.Cursor.IndexedBefore)
		}
	}
	next, err := r.splunk.Next(ctx, cursors)
	if err != nil {
		return err
	}
	stream := r.splunk.Export(ctx, next)
	defer stream.Close()
	stream.KeepPartial = true // what did arrive is better protected now
	input := stream.Input()
	input.Progress = r.pulled
	file := newLogFile(input, r.earlier)
	file.coversNothing = true
	source, err := r.readInput(ctx, input, file)
	if err != nil {
		return err
	}
	stream.Account(&source)
	r.result.Pull = &Pull{From: next.Indexed.From, Until: next.Indexed.Until, Whole: stream.Ended()}
	if r.result.Pull.Whole {
		file.Cursor = trail.Cursor{Search: id, IndexedBefore: next.Indexed.Until}
	}
	r.account(source, file)
	return nil
}
