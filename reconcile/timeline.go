package reconcile

import (
	"maps"
	"slices"
	"time"
)

const maxBuckets = 512

// Each bucket width is a multiple of the one before. Past the last, it doubles.
var bucketWidths = []Seconds{5, 10, 30, 60, 300, 900, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 24 * 3600}

// A histogram builds a Timeline from rows in any order. It widens its buckets as the rows' span grows.
type histogram struct {
	width       Seconds
	buckets     map[int64]*Totals // by their start
	first, last int64             // of the rows' times; all are Unix seconds
}

func newHistogram() histogram { return histogram{width: 1, buckets: map[int64]*Totals{}} }

func (h *histogram) add(second int64, v Verdict) {
	if len(h.buckets) == 0 {
		h.first, h.last = second, second
	}
	h.first, h.last = min(h.first, second), max(h.last, second)
	for h.last-h.first >= (maxBuckets-1)*int64(h.width) {
		h.widen()
	}
	*h.bucketAt(second).counter(v)++
}

func (h *histogram) bucketAt(second int64) *Totals {
	width := int64(h.width)
	return totalsIn(h.buckets, second-(second%width+width)%width) // rounds down before 1970 too
}

func (h *histogram) widen() {
	if i, _ := slices.BinarySearch(bucketWidths, h.width+1); i < len(bucketWidths) {
		h.width = bucketWidths[i]
	} else {
		h.width *= 2
	}
	narrow := h.buckets
	h.buckets = map[int64]*Totals{}
	for start, totals := range narrow {
		h.bucketAt(start).add(totals)
	}
}

func (h *histogram) timeline() Timeline {
	timeline := Timeline{Width: h.width}
	for _, start := range slices.Sorted(maps.Keys(h.buckets)) {
		timeline.Buckets = append(timeline.Buckets, Bucket{time.Unix(start, 0).UTC(), *h.buckets[start]})
	}
	return timeline
}

// span runs from the first row's time to the last's.
func (h *histogram) span() Span {
	if len(h.buckets) == 0 {
		return Span{}
	}
	return Span{time.Unix(h.first, 0).UTC(), time.Unix(h.last, 0).UTC()}
}
