package narrow

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestListIsLikeASlice(t *testing.T) {
	edges := []int64{0, math.MinInt64, math.MaxInt64, math.MinInt64 / 2, 1 << 7, 1 << 15, 1 << 31, -1 << 55}
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		var list List
		var want []int64
		base, spread := edges[random.IntN(len(edges))], random.IntN(64)
		for range 3000 {
			n := base + int64(random.Uint64())>>(63-spread)
			if seed%2 == 0 && random.IntN(100) == 0 {
				n = edges[random.IntN(len(edges))] + random.Int64N(3) - 1
			}
			switch random.IntN(20) {
			case 0:
				want = want[:max(0, len(want)-random.IntN(5))]
				list.Truncate(len(want))
			case 1, 2, 3:
				i := random.IntN(len(want) + 100)
				want = append(want, make([]int64, max(0, i+1-len(want)))...)
				want[i] = n
				list.Set(i, n)
			default:
				want = append(want, n)
				list.Add(n)
			}
		}
		if list.Len() != len(want) {
			t.Fatalf("seed %d: length %d, want %d", seed, list.Len(), len(want))
		}
		for i, n := range append(want, 0) {
			if got := list.At(i); got != n {
				t.Fatalf("seed %d: %d at %d, want %d", seed, got, i, n)
			}
		}
	}
}

func TestNearNumbersTakeFewBytes(t *testing.T) {
	for step, want := range map[int64]uint{0: 1, 1: 2, -1: 2, 1000: 3} {
		var list List
		list.Set(pieceLength-1, 0)
		for i := range int64(pieceLength) {
			list.Add((1_787_745_600_000 + i*step) * (i % 2))
		}
		if zeros, got := list.pieces[0].width(), list.pieces[1].width(); zeros != 0 || got != want {
			t.Errorf("step %d: %d bytes for a zero and %d for a number, want 0 and %d", step, zeros, got, want)
		}
	}
}
