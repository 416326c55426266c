package pipeline

import (
	"context"
	"slices"
	"time"

	"trailctl/internal/event"
	"trailctl/internal/splunk"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
)

// A Pull says which index times a backfill asked Splunk for.
type Pull struct {
	From  time.Time `json:"indexed_from,omitzero"` // zero for the beginning
	Until time.Time `json:"indexed_until"`
	Whole bool      `json:"whole"` // the next backfill goes on from Until
}

// pull reads what Splunk has indexed since the last whole pull. The new cursor
// goes into the run's manifest, so it is stored with the events or not at all.
func (r *reader) pull(ctx context.Context, search *splunk.Search, pace splunk.Pace, progress func(bytes int64)) error {
	id := event.Hash(search.ID())
	cursors, err := cursorsOf(r.vault.Vault, id)
	if err != nil {
		return err
	}
	next, err := search.Next(ctx, cursors, pace)
	if err != nil {
		return err
	}
	stream := search.Export(ctx, next)
	defer stream.Close()
	stream.KeepPartial = true // what did arrive is better protected now
	input := stream.Input()
	input.Progress = progress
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

// cursorsOf returns a search's latest cursors, in order. A wrong clock can leave
// cursors in the future, so it reads back until it finds one in the past.
func cursorsOf(v *vault.Vault, search event.Hash) (cursors []time.Time, err error) {
	for back := 1; ; back *= trail.SummaryStep {
		first := v.Last() - back + 1
		if err := v.Load(func(t *trail.Totals) bool { return t.Pulls && t.Last >= first }); err != nil {
			return nil, err
		}
		cursors = nil
		for _, run := range v.Runs() {
			for _, source := range run.Manifest.Sources {
				if run.Number >= first && source.Cursor.Search == search {
					cursors = append(cursors, source.Cursor.IndexedBefore)
				}
			}
		}
		if first <= 1 || slices.ContainsFunc(cursors, time.Now().After) {
			return cursors, nil
		}
	}
}
