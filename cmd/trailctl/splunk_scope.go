package main

import (
	"context"
	"time"

	"trailctl/internal/event"
	"trailctl/internal/replica"
	"trailctl/internal/splunk"
	"trailctl/internal/trail"
	"trailctl/reconcile"
)

// scopeMargin covers a _time that was read in the wrong zone, or given by a shipper that was behind.
const scopeMargin = 48 * time.Hour

// searchPeriod returns the _time range in which Splunk has the events of a scope.
// A scope goes by the events' own times, so the range must be wider.
func searchPeriod(ctx context.Context, opts *reconcile.Options) (period splunk.Period) {
	scope := opts.Scope
	if scope.Since.IsZero() && scope.Until.IsZero() {
		return period
	}
	times := registeredTimes(ctx, opts)
	for _, end := range []time.Time{scope.Since, scope.Until} {
		if !end.IsZero() {
			times.Add(event.TimeOf(end))
		}
	}
	if !scope.Since.IsZero() {
		period.From = times.From.UTC().Add(-scopeMargin)
	}
	if !scope.Until.IsZero() {
		period.Until = times.To.UTC().Add(scopeMargin)
	}
	return period
}

// registeredTimes returns the span of the times that containers gave the scope's
// entries. It can only widen a search, so it need not trust the vault. It passes
// over what it cannot read, which the check itself reports.
func registeredTimes(ctx context.Context, opts *reconcile.Options) (times event.Span) {
	scope := opts.Scope
	v, err := replica.OpenNamed(ctx, opts.Vault, opts.Trust.Registry, opts.Trust.Trail)
	if err != nil {
		return times
	}
	defer v.Close()
	meets := func(from, to event.Time) bool {
		return !to.UTC().Before(scope.Since) && (scope.Until.IsZero() || from.UTC().Before(scope.Until))
	}
	_ = v.Load(func(t *trail.Totals) bool { return meets(t.Span.From, t.Span.To) })
	for _, run := range v.Runs() {
		for _, segment := range run.Segments() {
			if !meets(segment.Span.From, segment.Span.To) {
				continue
			}
			blocks, _ := segment.Blocks()
			for _, block := range blocks {
				if ctx.Err() != nil || !meets(block.Span.From, block.Span.To) {
					continue
				}
				entries, _ := block.ReadUncheckedFields()
				for i := range entries {
					if t := entries[i].First().Time; t.Valid && meets(t, t) {
						addContextTimes(&times, &entries[i].Entry)
					}
				}
			}
		}
	}
	return times
}

func addContextTimes(times *event.Span, e *event.Entry) {
	for _, ev := range e.Events() {
		for _, layer := range ev.Context {
			times.Add(layer.Time)
		}
	}
}
