package register

import (
	"cmp"
	"slices"
)

// A span is the calls from its first number up to, and without, its second.
// Calls are numbered from 0 through the whole trail.
type span [2]int64

// single returns the span of one call.
func single(number int64) span { return span{number, number + 1} }

// spans is a set of calls: sorted spans that are not empty and do not touch.
type spans []span

// after returns the index of the first span that ends after call n.
func (s spans) after(n int64) int {
	i, _ := slices.BinarySearchFunc(s, n+1, func(s span, n int64) int { return cmp.Compare(s[1], n) })
	return i
}

func (s *spans) add(more span) {
	if more[0] >= more[1] {
		return
	}
	first := s.after(more[0] - 1)
	end := first
	for ; end < len(*s) && (*s)[end][0] <= more[1]; end++ {
		more = span{min(more[0], (*s)[end][0]), max(more[1], (*s)[end][1])}
	}
	*s = slices.Replace(*s, first, end, more)
}

// overlaps reports whether any call of other is in s.
func (s spans) overlaps(other span) bool {
	i := s.after(other[0])
	return i < len(s) && s[i][0] < other[1]
}

// without returns the calls of s that are not in other.
func (s spans) without(other spans) (rest spans) {
	for _, piece := range s {
		for _, hole := range other[other.after(piece[0]):] {
			if hole[0] >= piece[1] {
				break
			}
			rest.add(span{piece[0], hole[0]})
			piece[0] = hole[1]
		}
		rest.add(piece)
	}
	return rest
}

// below returns the calls of s from 0 up to end, whatever order s was stored in.
func (s spans) below(end int64) (kept spans) {
	for _, piece := range slices.SortedFunc(slices.Values(s), func(a, b span) int { return cmp.Compare(a[0], b[0]) }) {
		kept.add(span{max(piece[0], 0), min(piece[1], end)})
	}
	return kept
}

func (s spans) count() (n int64) {
	for _, piece := range s {
		n += piece[1] - piece[0]
	}
	return n
}
