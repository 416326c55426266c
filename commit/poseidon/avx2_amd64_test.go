//go:build !purego

package poseidon

import (
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"
)

const avx2Blocks = vectorLanes / avx2BlockLanes

func needAVX2(t *testing.T) {
	t.Helper()
	if !hasAVX2 {
		t.Skip("this CPU has no AVX2")
	}
}

func toAVX2Limbs(n *big.Int) (l avx2Limbs) {
	for i := range l {
		limb := new(big.Int).Rsh(n, uint(avx2LimbBits*i))
		l[i] = limb.And(limb, big.NewInt(avx2LimbMask)).Uint64()
	}
	return l
}

func avx2Number(limbs []uint64) *big.Int {
	n := new(big.Int)
	for _, limb := range slices.Backward(limbs) {
		n.Lsh(n, avx2LimbBits).Add(n, new(big.Int).SetUint64(limb))
	}
	return n
}

func (v *avx2Vector) number(lane int) *big.Int {
	l := v.get(lane)
	return avx2Number(l[:])
}

// A limbSource returns a number below limit.
type limbSource func(limit *big.Int) avx2Limbs

// fullest has all ones in every limb but the top one, which fills columns the most.
func fullest(limit *big.Int) avx2Limbs {
	l := toAVX2Limbs(limit)
	for i := range len(l) - 1 {
		l[i] = avx2LimbMask
	}
	l[len(l)-1]--
	return l
}

func (source limbSource) vector(limit *big.Int) (v avx2Vector) {
	for lane := range vectorLanes {
		v.set(lane, source(limit))
	}
	return v
}

// eachSource calls test with the fullest limbs, and then with many drawn near their edges.
func eachSource(test func(source limbSource)) {
	test(fullest)
	random := rand.New(rand.NewPCG(4, 4))
	for range 100 {
		test(func(limit *big.Int) avx2Limbs { return toAVX2Limbs(edgeNumber(random, limit, avx2LimbBits)) })
	}
}

// checkAVX2 demands that each lane is its sum divided by 2^shift, below limit, in 29-bit limbs.
func checkAVX2(t *testing.T, got *avx2Vector, shift uint, limit *big.Int, sum func(lane int) *big.Int) {
	t.Helper()
	for lane := range vectorLanes {
		l, n := got.get(lane), got.number(lane)
		difference := new(big.Int).Lsh(n, shift)
		difference.Sub(difference, sum(lane)).Mod(difference, timesPrime(1))
		if difference.Sign() != 0 || n.Cmp(limit) >= 0 || slices.Max(l[:]) > avx2LimbMask {
			t.Fatalf("lane %d: %x is no reduction of %x below %x", lane, l, sum(lane), limit)
		}
	}
}

func TestAVX2ProductsAtTheirBounds(t *testing.T) {
	needAVX2(t)
	eachSource(func(source limbSource) {
		var got avx2Vector
		for _, c := range []struct{ a, b *big.Int }{
			{powerOfTwo(256), timesPrime(1)}, {timesPrime(5), timesPrime(22)}, {timesPrime(22), timesPrime(1)},
		} {
			a, b := source.vector(c.a), source.vector(c.b)
			multiplyAVX2(&got, &a, &b, avx2Blocks)
			checkAVX2(t, &got, 261, timesPrime(5), func(lane int) *big.Int { return new(big.Int).Mul(a.number(lane), b.number(lane)) })
		}
		for _, c := range []struct{ a, limit *big.Int }{{timesPrime(22), timesPrime(8)}, {timesPrime(8), timesPrime(5)}} {
			a := source.vector(c.a)
			squareAVX2(&got, &a, avx2Blocks)
			checkAVX2(t, &got, 261, c.limit, func(lane int) *big.Int { return new(big.Int).Mul(a.number(lane), a.number(lane)) })
		}
	})
}

func TestAVX2StepsAtTheirBounds(t *testing.T) {
	needAVX2(t)
	eachSource(func(source limbSource) {
		var slots [slotCount]avx2Vector
		var multiples [6][3]avx2Limbs
		var terms []avx2Term
		for i := range multiples {
			slots[i] = source.vector(timesPrime(22))
			for j := range multiples[i] {
				multiples[i][j] = source(timesPrime(1))
			}
			terms = append(terms, newAVX2Term(i, multiples[i]))
		}
		plain, constant := source.vector(timesPrime(5)), source(timesPrime(1))
		for count := range len(terms) + 1 {
			var got avx2Vector
			combineAVX2(&got, &plain, &slots, &constant, terms[:count], avx2Blocks)
			checkAVX2(t, &got, 87, timesPrime(22), func(lane int) *big.Int {
				sum := new(big.Int).Add(plain.number(lane), avx2Number(constant[:]))
				sum.Lsh(sum, 87)
				for i := range count {
					l := slots[i].get(lane)
					for j, multiple := range multiples[i] {
						sum.Add(sum, new(big.Int).Mul(avx2Number(l[3*j:][:3]), avx2Number(multiple[:])))
					}
				}
				return sum
			})
		}
	})
}

// TestAVX2BoundsHoldForEveryInput runs each program on upper bounds in place of
// values, with the constants that the assembly is given.
func TestAVX2BoundsHoldForEveryInput(t *testing.T) {
	p := timesPrime(1)
	// reduce bounds what the assembly makes of a sum, when it folds that many digits.
	reduce := func(sum *big.Int, digits int) *big.Int {
		bound := new(big.Int).Rsh(sum, uint(avx2LimbBits*(digits+1)))
		bound.Add(bound, p).Add(bound, big.NewInt(1))
		for k := range digits {
			bound.Add(bound, new(big.Int).Exp(powerOfTwo(avx2LimbBits), big.NewInt(int64(-k-1)), p))
		}
		return bound
	}
	below := func(name string, bound *big.Int, primes int64) *big.Int {
		if bound.Cmp(timesPrime(primes)) >= 0 {
			t.Fatalf("%s can reach %x, which is not below %dp", name, bound, primes)
		}
		return bound
	}
	product := func(a, b *big.Int) *big.Int { return reduce(new(big.Int).Mul(a, b), 8) }

	for _, w := range widths {
		l := avx2Programs[w.program]()
		var slots [slotCount]*big.Int
		for i := range w.program.inputs {
			slots[i] = below("an input", product(powerOfTwo(256), l.enter.number(0)), 5)
		}
		var x *big.Int
		for n, s := range l.steps {
			if products := 9*len(s.terms) + 3; products > 63 {
				t.Fatalf("step %d adds %d products in a column", n, products)
			}
			sum := new(big.Int).Add(slots[s.plain], avx2Number(s.constant[:]))
			sum.Lsh(sum, 87)
			for i, term := range s.terms {
				top := new(big.Int).Rsh(slots[w.program.steps[n].terms[i].slot], 2*87)
				for j, third := range []*big.Int{powerOfTwo(87), powerOfTwo(87), top} {
					var multiple avx2Limbs
					for k := range multiple {
						multiple[k] = uint64(term.factors[k%3][j][0][k/3])
					}
					sum.Add(sum, new(big.Int).Mul(third, avx2Number(multiple[:])))
				}
			}
			x = below("x", reduce(sum, 2), 22)
			square := below("x²", product(x, x), 8)
			fourth := below("x⁴", product(square, square), 5)
			slots[xSlot(n)], slots[ySlot(n)] = x, below("y", product(fourth, x), 5)
		}
		below("the hash", product(x, l.leave.number(0)), 5)
	}
}

// The public functions do not reach this kernel on a CPU with IFMA, nor for the smallest batches.
func TestAVX2AtEveryBatchSize(t *testing.T) {
	needAVX2(t)
	checkEveryBatchSize(t, "avx2", (*program).hashAVX2)
}
