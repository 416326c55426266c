package pipeline

import (
	"context"
	"fmt"
	"strings"

	"trailctl/ingest"
	"trailctl/internal/trail"
)

// A reader turns the inputs into batches of the calls that are new.
type reader struct {
	inputs    []ingest.Input
	options   ingest.Options
	known     *known
	mayBeIdle bool
	result    *Result
	sources   []trail.Source

	batch *batch
}

func (r *reader) read(ctx context.Context, send func(*batch) error) error {
	defer r.known.close()
	for i, input := range r.inputs {
		r.known.startInput(i == len(r.inputs)-1)
		input.Earlier, input.MayBeIdle = r.known.prefixes, r.mayBeIdle
		name := strings.ToValidUTF8(input.Name, "\uFFFD")
		source, err := ingest.Read(ctx, input, r.options, func(read ingest.Batch) error {
			for i := range read.Calls {
				if err := r.take(&read.Calls[i], name, send); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		r.finishInput(source)
	}
	if r.result.Dropped > 0 {
		r.result.Reasons = append(r.result.Reasons,
			fmt.Sprintf("a recorder could not log %d calls, and nothing protects those; check its disk", r.result.Dropped))
	}
	if r.batch == nil {
		return nil
	}
	return send(r.batch)
}

// take adds what is new of a call to the batch, and sends the batch once it is full.
func (r *reader) take(call *ingest.Call, source string, send func(*batch) error) error {
	r.result.Read++
	isNew, err := r.known.trim(call)
	if err != nil || !isNew {
		r.result.Known++
		return err
	}
	if !call.Record.Time.Valid {
		r.result.Untimed++
	}
	r.result.Dropped += int64(call.Dropped)
	if r.batch == nil {
		r.batch = newBatch()
	}
	b := r.batch
	b.calls = append(b.calls, trail.Call{
		Seq: r.result.Added, Record: call.Record, Hints: trail.HintsOf(call), Source: source, Line: call.Line(),
	})
	b.events = trail.EventsOf(call).Append(b.events)
	if r.result.Added++; r.result.Added%trail.BlockCalls != 0 && len(b.events) < trail.PackBytes {
		return nil
	}
	r.batch = nil
	return send(b)
}

func (r *reader) finishInput(source ingest.Source) {
	stored := trail.Source{
		Name: source.Name, Bytes: source.Bytes, SHA256: source.SHA256, Format: source.Format,
		Calls: source.Calls, Skipped: source.Skipped,
	}
	if source.Untimed > 0 {
		stored.ReadBytes, stored.ReadSHA256 = source.Read.Bytes, source.Read.SHA256
	}
	r.known.addSource(stored)
	r.sources = append(r.sources, stored)
	r.result.Sources = append(r.result.Sources, source)
	r.result.Skipped += source.Skipped
	r.result.Reasons = append(r.result.Reasons, source.Doubts()...)
}
