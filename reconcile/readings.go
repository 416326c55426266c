package reconcile

import (
	"slices"

	"trailctl/ingest"
	"trailctl/internal/event"
	"trailctl/reconcile/internal/audit"
)

// readings are the sets of options that the suspect log is read with. Main labels its entries. The
// alternatives only give them more times and servers, so that no stored option can move one out of the scope.
type readings struct {
	main         ingest.Options
	alternatives []ingest.Options

	// covers has what the trusted runs cover that were made with main, and then with each alternative.
	covers []event.Span

	// narrowedBy lists the runs after the first that brought shapes which can hide something, or a --drop.
	narrowedBy []int
}

func readingsOf(runs []*audit.Run, opts *Options) readings {
	var r readings
	var stored ingest.Options
	trusted := slices.DeleteFunc(slices.Clone(runs), func(run *audit.Run) bool { return !run.Vouches() })
	for _, run := range trusted {
		if run.Run.Number > 1 && opts.Trust.Before.IsZero() && run.Manifest.Reading.Narrows(opts.Reading.Over(stored)) {
			r.narrowedBy = append(r.narrowedBy, run.Run.Number)
		}
		stored = run.Manifest.Reading
	}
	if len(trusted) == 0 && len(runs) > 0 && runs[0].Manifest.Reading.Validate() == nil {
		// With no trusted run, the first one's options serve, less any that leave something out.
		stored = runs[0].Manifest.Reading
		stored.Drop = nil
		stored.Shapes = slices.DeleteFunc(slices.Clone(stored.Shapes), func(file string) bool {
			return ingest.Options{Shapes: []string{file}}.Narrows(ingest.Options{})
		})
	}
	r.main, r.covers = opts.Reading.Over(stored), make([]event.Span, 1)
	for _, run := range runs {
		if at, ok := r.add(run.Manifest.Reading); ok {
			r.covers[at].Join(run.Covers)
		}
	}
	if !opts.Scope.isWhole() {
		r.add(ingest.Options{Timezone: r.main.Timezone})
	}
	return r
}

// add returns the place of a reading in covers. An intruder's run can hold options that are not valid.
func (r *readings) add(o ingest.Options) (at int, valid bool) {
	if o.Equal(r.main) {
		return 0, true
	}
	if i := slices.IndexFunc(r.alternatives, o.Equal); i >= 0 {
		return i + 1, true
	}
	if o.Validate() != nil {
		return 0, false
	}
	r.alternatives = append(r.alternatives, o)
	r.covers = append(r.covers, event.Span{})
	return len(r.alternatives), true
}

// cover reports whether the trail covers an event's time: by the reading of the
// runs that cover it, or by every reading that gives it a time.
func (r *readings) cover(e *event.Event, covered event.Span) bool {
	times := []event.Time{e.StatedTime()}
	for _, reading := range e.Readings[:len(r.alternatives)] {
		times = append(times, reading.Time)
	}
	inside, outside := false, false
	for i, t := range times {
		if r.covers[i].Holds(t) {
			return true
		}
		inside = inside || covered.Holds(t)
		outside = outside || t.Valid && !covered.Holds(t)
	}
	return inside && !outside
}
