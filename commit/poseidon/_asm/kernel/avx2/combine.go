package avx2

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// A number is three thirds, each of three limbs. By Karatsuba's identity, the
// product of two thirds a and b takes six multiplications, not nine:
//
//	d[i] = a[i] * b[i]
//	e[i] = (a[i] + a[i+1]) * (b[i] + b[i+1]) - d[i], with i+1 taken modulo 3
//	a * b = d[0], e[0] - d[1], e[2] - d[0] + d[1], e[1] - d[2], d[2], by column
//
// The last line is linear, so it runs once, on sums over all the terms. Those
// sums may wrap around 2^64: the columns do not.
const (
	thirds     = 3
	factorSize = 4
	passSize   = thirds * 2 * thirds * factorSize // a term's factors for one i
	termSize   = 8 + thirds*passSize
	partials   = 2 * limbCount // d and e, for each third of the coefficients
)

// d and e say where in a group's scratch those sums are.
func d(third, i int) int { return thirds*third + i }
func e(third, i int) int { return limbCount + d(third, i) }

func (f field) combine() {
	TEXT("combineAVX2", 0, "func(dst, plain, slots, constant *byte, terms []byte, blocks int)")
	dst, plain, slots, constant := pointer("dst"), pointer("plain"), pointer("slots"), pointer("constant")
	scratch := newScratch(groups * partials)
	blocks := Load(Param("blocks"), GP64())
	repeat("block", blocks, func() {
		for i := range thirds {
			sumTerms(i, slots, scratch)
		}
		advance(groups*groupSize, slots)

		VMOVDQU(f.mask, mask)
		eachGroup("reduce", scratch, partials, func(own Register) {
			const digits = thirds - 1
			column := func(k int, s *sum) {
				if k >= thirds {
					VPBROADCASTQ(Mem{Base: constant, Disp: 8 * (k - thirds)}, factor)
					s.add(factor)
					s.add(limb(plain, k-thirds))
				}
				if k > 0 && k <= digits {
					s.add(carry)
				}
				addColumn(own, k, s)
			}
			Comment("t = (constant + plain) << 87 + sum of the terms")
			for k, s := range newSums(held[:digits]) {
				column(k, &s)
				s.split()
			}
			f.reduce(dst, digits, column)
			advance(groupSize, plain)
		})
	})
	VZEROUPPER()
	RET()
}

// sumTerms stores d[i] and e[i], summed over the terms. Both groups go through
// together and share each factor, or else loads would set the pace.
func sumTerms(i int, slots, scratch Register) {
	const sumCount = groups * 2 * thirds
	total := func(g, isE, third int) VecPhysical { return ymm[(2*g+isE)*thirds+third] }
	a := ymm[sumCount:][:groups]
	products := [groups]VecPhysical{product, factor} // the last group has no more use for the factor

	Commentf("d[%d] and e[%[1]d]", i)
	for _, r := range ymm[:sumCount] {
		VPXOR(r, r, r)
	}
	term, left := Load(Param("terms").Base(), GP64()), Load(Param("terms").Len(), GP64())
	summed := fmt.Sprint("summed", i)
	TESTQ(left, left)
	JZ(LabelRef(summed))
	repeat(fmt.Sprint("term", i), left, func() {
		slot, next := GP64(), Mem{Base: term, Disp: 8 + i*passSize}
		MOVQ(Mem{Base: term}, slot)
		ADDQ(slots, slot)
		for low := 0; low < limbCount; low += thirds {
			for isE := range 2 {
				for g := range groups {
					(&sum{a[g], isE == 1}).add(limb(slot, g*limbCount+low+(i+isE)%thirds))
				}
				for third := range thirds {
					VPBROADCASTD(next, factor)
					next = next.Offset(factorSize)
					for g := range groups {
						VPMULUDQ(factor, a[g], products[g])
					}
					for g := range groups {
						VPADDQ(products[g], total(g, isE, third), total(g, isE, third))
					}
				}
			}
		}
		advance(termSize, term)
	})
	Label(summed)
	for g := range groups {
		for third := range thirds {
			VPSUBQ(total(g, 0, third), total(g, 1, third), total(g, 1, third))
			VMOVDQU(total(g, 0, third), limb(scratch, g*partials+d(third, i)))
			VMOVDQU(total(g, 1, third), limb(scratch, g*partials+e(third, i)))
		}
	}
}

// addColumn adds column k of the terms' sum to s.
func addColumn(scratch Register, k int, s *sum) {
	for third := range thirds {
		add := func(index int) { s.add(limb(scratch, index)) }
		subtract := func(index int) { VPSUBQ(limb(scratch, index), s.register, s.register) }
		switch k - thirds*third {
		case 0:
			add(d(third, 0))
		case 1:
			add(e(third, 0))
			subtract(d(third, 1))
		case 2:
			add(e(third, 2))
			subtract(d(third, 0))
			add(d(third, 1))
		case 3:
			add(e(third, 1))
			subtract(d(third, 2))
		case 4:
			add(d(third, 2))
		}
	}
}
