package pipeline

import (
	"fmt"
	"math"
	"slices"

	"trailctl/ingest"
	"trailctl/internal/repeats"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
)

// known tells which events the vault, or an earlier input of this run, has.
// It reads a block of the vault only when an event falls in that block's span.
type known struct {
	prefixes []ingest.Prefix // of inputs that had calls with no time

	counts    *repeats.Counter
	input     uint32
	lastInput bool

	reading  *vault.Segment // the one whose file is open
	unread   []stretch
	from, to int64 // no unread stretch touches the times from here to there
}

// A stretch is a segment or, if that is open, one of its blocks.
type stretch struct {
	span    trail.Span
	run     *vault.Run
	segment *vault.Segment
	index   int
}

func newKnown(runs []*vault.Run) *known {
	k := &known{counts: repeats.NewCounter(), from: 1}
	for _, run := range runs {
		for _, source := range run.Manifest.Sources {
			k.addSource(source)
		}
		for i, segment := range run.Manifest.Segments {
			k.addStretch(stretch{span: segment.Span, run: run, index: i})
		}
	}
	return k
}

func (k *known) addSource(source trail.Source) {
	if source.ReadBytes > 0 {
		k.prefixes = append(k.prefixes, ingest.Prefix{Bytes: source.ReadBytes, SHA256: source.ReadSHA256})
	}
}

func (k *known) addStretch(s stretch) {
	if !s.span.IsZero() {
		k.unread = append(k.unread, s)
	}
}

func (k *known) startInput(last bool) { k.input, k.lastInput = k.input+1, last }

// trim cuts a call down to its new events, and reports whether it has any.
func (k *known) trim(call *ingest.Call) (bool, error) {
	hints := trail.HintsOf(call)
	reread := [2]bool{call.Request.Reread, call.Response.Reread}
	var isNew, isOld [2]bool
	for i, half := range trail.Halves(&call.Record, &hints) {
		switch {
		case half.Hash.IsZero():
			continue
		case !half.Time.Valid:
			isOld[i] = reread[i]
		default:
			if err := k.load(half.Time); err != nil {
				return false, err
			}
			isOld[i] = k.counts.Meet(half.Event(call.Stream), k.input, k.lastInput)
		}
		isNew[i] = !isOld[i]
	}
	switch {
	case isOld[trail.Request] && isNew[trail.Response]:
		*call = call.ResponseOnly()
	case isNew[trail.Request] && isOld[trail.Response]:
		*call = call.RequestOnly()
	}
	return isNew[trail.Request] || isNew[trail.Response], nil
}

// load reads the blocks whose span holds t.
func (k *known) load(t ingest.Time) error {
	if k.from <= t.Millis && t.Millis <= k.to {
		return nil
	}
	k.from, k.to = math.MinInt64, math.MaxInt64
	for i := 0; i < len(k.unread); {
		switch s := k.unread[i]; {
		case s.span.Holds(t):
			k.unread = slices.Delete(k.unread, i, i+1)
			if err := k.open(s); err != nil {
				return s.run.Damaged(err)
			}
			continue
		case s.span.To.Millis < t.Millis:
			k.from = max(k.from, s.span.To.Millis+1)
		default:
			k.to = min(k.to, s.span.From.Millis-1)
		}
		i++
	}
	return nil
}

func (k *known) open(s stretch) error {
	if s.segment == nil {
		segment, err := s.run.OpenSegment(s.index)
		if err != nil {
			return err
		}
		for i, block := range segment.Index.Blocks {
			k.addStretch(stretch{block.Span, s.run, segment, i})
		}
		return nil
	}
	if s.segment != k.reading {
		k.close()
		k.reading = s.segment
	}
	calls, whole, err := s.segment.Salvage(s.index)
	if err != nil {
		return err
	}
	if !whole {
		return fmt.Errorf("block %d of %s was edited", s.index+1, s.segment.Name())
	}
	for i := range calls {
		for _, half := range trail.Halves(&calls[i].Record, &calls[i].Hints) {
			if !half.Hash.IsZero() && half.Time.Valid {
				k.counts.Hold(half.Event(calls[i].Hints.Stream))
			}
		}
	}
	return nil
}

func (k *known) close() {
	if k.reading != nil {
		k.reading.Close()
	}
}
