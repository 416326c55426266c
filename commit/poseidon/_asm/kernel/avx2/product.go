// Package avx2 writes the AVX2 field arithmetic of package poseidon.
// avx2_amd64.go there declares the functions and states their bounds.
package avx2

import (
	"math/big"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/reg"
)

// The memory layout, as in avx2_amd64.go.
const (
	limbCount = 9
	limbBits  = 29
	limbMask  = 1<<limbBits - 1
	limbSize  = 32
	groupSize = limbCount * limbSize // four lanes
	groups    = 2                    // in a block
)

// Registers are assigned by hand, since avo would also use the sixteen that AVX2 lacks.
var (
	ymm = []VecPhysical{Y0, Y1, Y2, Y3, Y4, Y5, Y6, Y7, Y8, Y9, Y10, Y11, Y12, Y13, Y14, Y15}

	held                         = ymm[:limbCount] // one operand of a run of products
	totals                       = ymm[limbCount:][:batch]
	carry, mask, factor, product = Y12, Y13, Y14, Y15
)

// batch is how many columns are summed together, so that their additions overlap.
const batch = 3

// Emit writes the routines for the field of prime p.
func Emit(p *big.Int) {
	f := newField(p)
	f.multiply()
	f.square()
	f.combine()
}

func (f field) multiply() {
	TEXT("multiplyAVX2", 0, "func(dst, a, b *byte, blocks int)")
	dst, a, b := pointer("dst"), pointer("a"), pointer("b")
	f.eachProduct(dst, []Register{a, b}, func(first int, t []sum) {
		for j := max(0, first-limbCount+1); j < min(limbCount, first+len(t)); j++ {
			VMOVDQU(limb(b, j), factor)
			for k := range t {
				if i := first + k - j; i >= 0 && i < limbCount {
					t[k].addProduct(factor, held[i])
				}
			}
		}
	})
}

func (f field) square() {
	TEXT("squareAVX2", 0, "func(dst, a *byte, blocks int)")
	dst, a := pointer("dst"), pointer("a")
	f.eachProduct(dst, []Register{a}, func(first int, t []sum) {
		// From its own square on, a limb meets only higher ones, and those products count twice.
		for i := range limbCount {
			for k := range t {
				j := first + k - i
				if j >= i && j < limbCount {
					t[k].addProduct(held[j], held[i])
				}
				if j == i && i < limbCount-1 {
					VPADDQ(held[i], held[i], held[i])
				}
			}
		}
	})
}

// eachProduct emits the rest of a function that stores a product over 2^261.
// It holds the first operand in registers, and has sumColumns set t[k] to the
// product's column first+k.
func (f field) eachProduct(dst Register, operands []Register, sumColumns func(first int, t []sum)) {
	const columns, digits = 2*limbCount - 1, limbCount - 1
	scratch := newScratch(groups * columns)
	VMOVDQU(f.mask, mask)
	blocks := Load(Param("blocks"), GP64())
	repeat("block", blocks, func() {
		eachGroup("product", scratch, columns, func(t Register) {
			for i := range held {
				VMOVDQU(limb(operands[0], i), held[i])
			}
			for first := 0; first < columns; first += batch {
				sums := newSums(totals[:min(batch, columns-first)])
				Commentf("t[%d:%d] = those columns of the product", first, first+len(sums))
				sumColumns(first, sums)
				for i, s := range sums {
					k := first + i
					if k > 0 && k <= digits {
						s.add(carry)
					}
					if k < digits {
						s.split()
					}
					VMOVDQU(s.register, limb(t, k))
				}
			}
			advance(groupSize, operands...)
		})
		eachGroup("reduce", scratch, columns, func(t Register) {
			for k := range digits {
				VMOVDQU(limb(t, k), held[k])
			}
			f.reduce(dst, digits, func(k int, s *sum) {
				if k < columns {
					s.add(limb(t, k))
				}
			})
		})
	})
	VZEROUPPER()
	RET()
}
