package avx2

import (
	"fmt"
	"math/big"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// A field is the addresses of the constants that reduction needs. Each limb is
// there four times, since AVX2 cannot broadcast an operand.
type field struct {
	prime      Mem
	folds      [limbCount - 1]Mem // 2^(-29(k+1)) mod p
	negInverse Mem                // -1/p mod 2^29
	mask       Mem                // 2^29 - 1
}

func newField(p *big.Int) field {
	radix := big.NewInt(1 << limbBits)
	f := field{prime: data("prime", p, limbCount), mask: data("mask", big.NewInt(limbMask), 1)}
	f.negInverse = data("negInverse", new(big.Int).Sub(radix, new(big.Int).ModInverse(p, radix)), 1)
	for k := range f.folds {
		f.folds[k] = data(fmt.Sprint("fold", k), new(big.Int).Exp(radix, big.NewInt(int64(-k-1)), p), limbCount)
	}
	return f
}

func data(name string, n *big.Int, limbs int) Mem {
	address := GLOBL(name, RODATA|NOPTR)
	for offset := 0; offset < limbs*limbSize; offset += 8 {
		word := new(big.Int).Rsh(n, uint(offset/limbSize*limbBits))
		DATA(offset, U64(word.And(word, big.NewInt(limbMask)).Uint64()))
	}
	return address
}

// reduce stores t / 2^(29(digits+1)) mod p as one group, and moves dst past it.
// The lowest columns of t are in held[:digits], one limb each. Of each later
// one, column adds the value to a sum.
//
// As in the IFMA kernel, the low columns are multiplied by constants, all at
// once, and only the next takes a Montgomery step. That adds less than p to the
// result, and the folds less than the sum of their constants.
func (f field) reduce(dst Register, digits int, column func(k int, s *sum)) {
	m := held[digits]
	for first := 0; first < limbCount; first += batch {
		Commentf("t[%d:%d] += those columns of m * p + sum of t[k] * fold[%d-k]", digits+first, digits+first+batch, digits-1)
		sums := newSums(totals)
		for i := range sums {
			column(digits+first+i, &sums[i])
		}
		for k := range digits {
			for i := range sums {
				sums[i].addProduct(f.folds[digits-1-k].Offset((first+i)*limbSize), held[k])
			}
		}
		if first == 0 {
			Commentf("m = -t[%d] / p mod 2^29", digits)
			VPMULUDQ(f.negInverse, sums[0].register, m)
			VPAND(mask, m, m)
		}
		for i, s := range sums {
			j := first + i
			s.addProduct(f.prime.Offset(j*limbSize), m)
			if j == 0 {
				VPSRLQ(Imm(limbBits), s.register, carry)
				continue
			}
			s.add(carry)
			s.split()
			VMOVDQU(s.register, limb(dst, j-1))
		}
	}
	column(digits+limbCount, &sum{carry, true})
	VMOVDQU(carry, limb(dst, limbCount-1))
	advance(groupSize, dst)
}
