package main

import (
	"math/big"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// columns is a double-length number for eight lanes: the sum of t[k] << 52k.
// A column has twelve spare bits, so hundreds of products fit before a carry.
type columns [2 * limbCount]VecPhysical

// middle is the last column that a division by 2^260 removes.
const middle = limbCount - 1

func zeroColumns() {
	for g := range t {
		for k := range t[g] {
			VPXORQ(t[g][k], t[g][k], t[g][k])
		}
	}
}

// addProduct adds a * b at column k. IFMA reads only the low 52 bits of a and b.
func (c *columns) addProduct(k int, a, b VecPhysical) {
	VPMADD52LUQ(a, b, c[k])
	VPMADD52HUQ(a, b, c[k+1])
}

// carry adds column k's excess to the next column, and leaves it in column k too.
func (c *columns) carry(k int) {
	VPSRLQ(Imm(limbBits), c[k], spare)
	VPADDQ(spare, c[k+1], c[k+1])
}

// A field is the addresses of the constants that reduction needs.
type field struct {
	prime      Mem
	folds      [limbCount - 1]Mem // 2^(52k - 208) mod p
	negInverse Mem                // -1/p mod 2^52
	mask       Mem                // 2^52 - 1
}

func newField(p *big.Int) field {
	radix := big.NewInt(1 << limbBits)
	f := field{prime: data("prime", p, limbCount), mask: data("mask", big.NewInt(1<<limbBits-1), 1)}
	f.negInverse = data("negInverse", new(big.Int).Sub(radix, new(big.Int).ModInverse(p, radix)), 1)
	for k := range f.folds {
		fold := new(big.Int).Exp(radix, big.NewInt(int64(k-len(f.folds))), p)
		f.folds[k] = data("fold"+string(rune('0'+k)), fold, limbCount)
	}
	return f
}

func data(name string, n *big.Int, limbs int) Mem {
	address := GLOBL(name, RODATA|NOPTR)
	for i := range limbs {
		word := new(big.Int).Rsh(n, uint(limbBits*i))
		DATA(8*i, U64(word.And(word, big.NewInt(1<<limbBits-1)).Uint64()))
	}
	return address
}

// reduce stores t / 2^260 mod p, as a number below t / 2^260 + 4p.
//
// Montgomery's five steps each wait for the one before. Here the four low
// columns are instead multiplied by constants, all at once, and only the fifth
// takes a Montgomery step. That adds less than p to the result, and the folds
// less than the sum of their constants, which is below 3p.
func (f field) reduce(dst Register) {
	for k, fold := range f.folds {
		Commentf("t += (t[%d] mod 2^52) * (2^%d mod p) << 208, in place of t[%[1]d]", k, limbBits*(k-middle))
		for g := range groups {
			t[g].carry(k)
		}
		for j := range limbCount {
			VPBROADCASTQ(fold.Offset(8*j), factor)
			for g := range groups {
				t[g].addProduct(middle+j, t[g][k], factor)
			}
		}
	}
	f.finish(dst)
}

// finish stores t / 2^260 mod p, as a number below t / 2^260 + p. It takes the
// columns below the middle one for zero.
func (f field) finish(dst Register) {
	Comment("m = -t[4] / p mod 2^52")
	m, mask := [groups]VecPhysical{x[0][0], x[1][0]}, x[0][1] // x has done its work
	VPBROADCASTQ(f.negInverse, factor)
	for g := range groups {
		VPXORQ(m[g], m[g], m[g])
		VPMADD52LUQ(factor, t[g][middle], m[g])
	}
	Comment("t += m * p << 208, whose lowest limb only rounds t[4] up to a multiple of 2^52")
	VPBROADCASTQ(f.mask, mask)
	for j := range limbCount {
		VPBROADCASTQ(f.prime.Offset(8*j), factor)
		for g := range groups {
			if j == 0 {
				VPADDQ(mask, t[g][middle], t[g][middle])
				VPMADD52HUQ(m[g], factor, t[g][middle+1])
			} else {
				t[g].addProduct(middle+j, m[g], factor)
			}
		}
	}

	Comment("dst = t >> 260, in 52-bit limbs")
	for g := range groups {
		t[g].carry(middle)
	}
	for i := range limbCount {
		for g := range groups {
			column := t[g][limbCount+i]
			if i < limbCount-1 {
				t[g].carry(limbCount + i)
				VPANDQ(mask, column, column)
			}
			VMOVDQU64(column, limb(dst, g, i))
		}
	}
}
