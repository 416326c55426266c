package poseidon

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bn254/fr"
	iden3 "github.com/iden3/go-iden3-crypto/poseidon"
)

var widths = []struct {
	program *program
	batch   func(dst, inputs []Element)
}{{&program2, Batch2}, {&program3, Batch3}}

// edgeNumber returns a number below limit. Most lie beside a multiple of the
// prime, beside the limit, or have limbs of all zeros or all ones.
func edgeNumber(random *rand.Rand, limit *big.Int, limbWidth uint) *big.Int {
	n := new(big.Int)
	switch kind := random.IntN(4); kind {
	case 0:
		n.Mul(fr.Modulus(), big.NewInt(random.Int64N(38))).Add(n, big.NewInt(random.Int64N(3)-1))
	case 1:
		n.SetInt64(-1 - random.Int64N(2))
	default:
		for range 256/limbWidth + 1 {
			limb := random.Int64N(1 << limbWidth)
			if kind == 2 {
				limb = []int64{0, 1, 1 << (limbWidth - 1), 1<<limbWidth - 1, 1<<limbWidth - 1, limb}[random.IntN(6)]
			}
			n.Lsh(n, limbWidth).Add(n, big.NewInt(limb))
		}
		n.And(n, new(big.Int).Sub(powerOfTwo(limit.BitLen()), big.NewInt(1)))
	}
	return n.Mod(n, limit)
}

func powerOfTwo(exponent int) *big.Int { return new(big.Int).Lsh(big.NewInt(1), uint(exponent)) }

// edgeElements is biased to the limbs of both kernels.
func edgeElements(random *rand.Rand, count int) []Element {
	elements := make([]Element, count)
	for i := range elements {
		edgeNumber(random, powerOfTwo(256), []uint{29, 52}[random.IntN(2)]).FillBytes(elements[i][:])
	}
	return elements
}

func reduced(elements []Element) (numbers []*big.Int) {
	for _, e := range elements {
		n := new(big.Int).SetBytes(e[:])
		numbers = append(numbers, n.Mod(n, fr.Modulus()))
	}
	return numbers
}

func TestAgreesWithIden3(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, w := range widths {
		arity := w.program.inputs
		got := make([]Element, 500)
		inputs := edgeElements(random, arity*len(got))
		w.batch(got, inputs)
		for i, in := range slices.Collect(slices.Chunk(inputs, arity)) {
			hash, err := iden3.Hash(reduced(in))
			if err != nil {
				t.Fatal(err)
			}
			single := Hash2(in[0], in[1])
			if arity == 3 {
				single = Hash3(in[0], in[1], in[2])
			}
			if want := Element(hash.FillBytes(make([]byte, 32))); got[i] != want || single != want {
				t.Fatalf("Poseidon(%x) = %x in a batch and %x alone, want %x", in, got[i], single, want)
			}
		}
	}
}

func TestEveryBatchSize(t *testing.T) { checkEveryBatchSize(t, Kernel(), (*program).hash) }

func checkEveryBatchSize(t *testing.T, name string, hash func(p *program, dst, inputs []Element)) {
	t.Helper()
	random := rand.New(rand.NewPCG(2, 2))
	for _, w := range widths {
		for size := range 101 {
			inputs := edgeElements(random, w.program.inputs*size)
			before := slices.Clone(inputs)
			got, want := make([]Element, size+1), make([]Element, size+1)
			hash(w.program, got[:size], inputs)
			w.program.hashPortable(want[:size], inputs)
			if !slices.Equal(got, want) || got[size] != (Element{}) || !slices.Equal(inputs, before) {
				t.Fatalf("%s and portable code differ, or write out of place, for %d hashes of %d inputs", name, size, w.program.inputs)
			}
			if size > 0 && got[size-1] != w.program.hashOne(inputs[len(inputs)-w.program.inputs:]...) {
				t.Fatalf("the last of %d hashes of %d inputs differs from the same hash alone", size, w.program.inputs)
			}
		}
	}
}

func TestBatchOfTheWrongLengthPanics(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("no panic")
		}
	}()
	Batch2(make([]Element, 2), make([]Element, 5))
}

// BenchmarkBatch times iden3 and this package in turn, because hosts drift.
func BenchmarkBatch(b *testing.B) {
	for _, w := range widths {
		b.Run(fmt.Sprintf("t=%d/%s", w.program.inputs+1, Kernel()), func(b *testing.B) {
			const peerHashes = 64
			dst := make([]Element, 1024)
			inputs := make([]Element, w.program.inputs*len(dst))
			random := rand.NewChaCha8([32]byte{})
			for i := range inputs {
				_, _ = random.Read(inputs[i][:])
			}
			numbers := reduced(inputs[:w.program.inputs*peerHashes])
			var ours, peers []float64
			for b.Loop() {
				start := b.Elapsed()
				w.batch(dst, inputs)
				middle := b.Elapsed()
				for in := range slices.Chunk(numbers, w.program.inputs) {
					_, _ = iden3.Hash(in)
				}
				ours = append(ours, float64(middle-start)/float64(len(dst)))
				peers = append(peers, float64(b.Elapsed()-middle)/peerHashes)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(ours), "ns/hash")
			b.ReportMetric(median(peers)/median(ours), "×iden3")
		})
	}
}

func median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }
