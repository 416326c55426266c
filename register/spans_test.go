package register

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func spansOf(bits uint16) (s spans) {
	for n := range int64(16) {
		switch last := len(s) - 1; {
		case bits>>n&1 == 0:
		case last >= 0 && s[last][1] == n:
			s[last][1]++
		default:
			s = append(s, span{n, n + 1})
		}
	}
	return s
}

func TestSpansAgreeWithBitSets(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20000 {
		a, b := uint16(random.Uint32()), uint16(random.Uint32())
		from := random.Int64N(16)
		piece := span{from, from + 1 + random.Int64N(16-from)}
		bits := uint16(1<<piece[1] - 1<<piece[0])

		sum, backwards := spansOf(a), spansOf(a)
		sum.add(piece)
		slices.Reverse(backwards)
		if !slices.Equal(sum, spansOf(a|bits)) ||
			!slices.Equal(spansOf(a).without(spansOf(b)), spansOf(a&^b)) ||
			!slices.Equal(backwards.below(from), spansOf(a&(1<<from-1))) ||
			spansOf(a).overlaps(piece) != (a&bits != 0) {
			t.Fatalf("%v, %v, %v", spansOf(a), spansOf(b), piece)
		}
	}
}
