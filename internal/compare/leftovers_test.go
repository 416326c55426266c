package compare_test

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"trailctl/internal/compare"
	"trailctl/internal/event"
	"trailctl/internal/match"
)

// leftoverAt makes a different leftover for each number. Only some have text.
func leftoverAt(i int) compare.Leftover {
	e := &event.Entry{ID: fmt.Sprint("call ", i), Record: event.Record{Tool: "read", Time: event.At(int64(i))}}
	for half, ev := range e.Events() {
		text := bytes.Repeat(fmt.Append(nil, i, half), 1+i%50)
		ev.Hash, ev.Line = event.HashOf(text), int64(2*i+half)
		if i%3 > half {
			ev.Raw = text
		}
	}
	e.Record.EventHash, e.Record.ResultHash = e.Request.Hash, e.Response.Hash
	return compare.Leftover{Entry: e, Half: i % 2, Anchor: match.ID(i - 1)}
}

func TestLeftoversComeBackInAnyOrder(t *testing.T) {
	var list compare.Leftovers
	defer list.Close()
	all := make([]compare.Leftover, 20_000) // some end up on disk, and some do not
	for i := range all {
		all[i] = leftoverAt(i)
		if err := list.Add(all[i]); err != nil {
			t.Fatal(err)
		}
	}
	for i, want := range slices.Backward(all) {
		if i%17 != 0 {
			continue
		}
		if got, err := list.WithText(i); err != nil || !cmp.Equal(got, want) {
			t.Fatalf("leftover %d: %v\n%s", i, err, cmp.Diff(want, got))
		}
		want.Request.Raw, want.Response.Raw = nil, nil
		if got, err := list.At(i); err != nil || !cmp.Equal(got, want) {
			t.Fatalf("leftover %d without text: %v\n%s", i, err, cmp.Diff(want, got))
		}
	}
}
