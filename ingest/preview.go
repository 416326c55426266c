package ingest

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	"trailctl/internal/event"
)

// MaxPreviewBytes is the most preview rows that may wait for a final row to repeat them.
const MaxPreviewBytes = 256 << 20

var errTooManyPreviews = fmt.Errorf("its preview rows pass the limit of %d MiB; export it again with preview=false", MaxPreviewBytes>>20)

// previews holds Splunk's interim rows. Anyone can mark a row as one, so it is
// dropped only when a final row follows that repeats it.
type previews struct {
	held map[previewKey]*item
	size int
}

// Splunk sends an interim row again with each preview, so equal ones count once.
type previewKey struct {
	hash   event.Hash
	part   int16
	splunk event.Layer
}

func keyOfPreview(it *item) previewKey {
	ev := it.First()
	key := previewKey{hash: ev.Hash, part: ev.Part}
	if layer := ev.Context.Find(event.Splunk); layer != nil {
		key.splunk = *layer
	}
	return key
}

// holds keeps a preview and returns true. For a final row it drops any preview that the row repeats.
func (p *previews) holds(it *item) (bool, error) {
	if !it.preview && len(p.held) == 0 {
		return false, nil
	}
	key, size := keyOfPreview(it), itemSize+len(it.First().Raw)
	switch earlier := p.held[key]; {
	case !it.preview && earlier != nil:
		delete(p.held, key)
		p.size -= size
	case it.preview && earlier == nil:
		if p.held == nil {
			p.held = map[previewKey]*item{}
		}
		p.held[key] = it.detached()
		p.size += size
		if p.size > MaxPreviewBytes {
			return true, errTooManyPreviews
		}
	}
	return it.preview, nil
}

// unrepeated returns the previews that no final row repeated, in order.
func (p *previews) unrepeated() []*item {
	return slices.SortedFunc(maps.Values(p.held), func(a, b *item) int {
		x, y := a.First(), b.First()
		return cmp.Or(cmp.Compare(x.Line, y.Line), cmp.Compare(x.Part, y.Part), bytes.Compare(x.Hash[:], y.Hash[:]))
	})
}
