//go:build !purego

package poseidon

import (
	"math/big"
	"unsafe"

	"github.com/consensys/gnark-crypto/ecc/bn254/fr"
	"golang.org/x/sys/cpu"
)

var hasAVX2 = cpu.X86.HasAVX2

const (
	avx2LimbBits = 29
	avx2LimbMask = 1<<avx2LimbBits - 1

	avx2GroupLanes = 4 // one register
	avx2BlockLanes = 8 // what the assembly works on at once
)

// avx2Limbs is a number below R = 2^261 (about 169p) in 29-bit limbs, low limb first.
type avx2Limbs [9]uint64

// An avx2Vector holds one field element for each of 32 hashes, by group, limb
// and lane, in Montgomery form: v stands for v/R mod p.
//
// Elements are not reduced below p. A product T gives less than T/R + 4.3p. Each
// of a step's terms, at most six, adds less than 2p + slot·p/R, its constant less
// than p, and its reduction less than 2.3p. So these bounds hold throughout:
//
//	input  < 2^256·p/R + 4.3p               < 5p
//	x      < 5p + 6(2p + 22p·p/R) + 3.3p    < 22p
//	x²     < (22p)²/R + 4.3p                < 8p
//	x⁴     < (8p)²/R + 4.3p                 < 5p
//	y      < 5p·22p/R + 4.3p                < 5p
//	hash   < 22p·p/R + 4.3p                 < 5p < 2^256
//
// All are below R, so every limb is below 2^29, and 63 products of two limbs fit
// in a 64-bit column with its carry. A product and its reduction put at most 18
// there. A step puts 9 for each term and 3 for its reduction, so at most 57.
type avx2Vector [vectorLanes / avx2GroupLanes][len(avx2Limbs{})][avx2GroupLanes]uint64

// The assembly works on the first blocks·8 lanes, for blocks of 1 to 4.
// dst may be any of the operands.

// multiplyAVX2 sets dst = a·b/R.
//
//go:noescape
func multiplyAVX2(dst, a, b *avx2Vector, blocks int)

// squareAVX2 sets dst = a²/R.
//
//go:noescape
func squareAVX2(dst, a *avx2Vector, blocks int)

// combineAVX2 sets dst = plain + constant + Σ coefficient·slot.
//
//go:noescape
func combineAVX2(dst, plain *avx2Vector, slots *[slotCount]avx2Vector, constant *avx2Limbs, terms []avx2Term, blocks int)

// An avx2Term holds its coefficient once for each third of the slot, already
// shifted and reduced. The products are then twelve limbs long, not eighteen,
// and take a third of the reduction.
type avx2Term struct {
	offset uintptr // of the slot, in bytes
	// The assembly multiplies third by third, in Karatsuba's way. If b is third k
	// of multiple j, factors[i][j][0][k] is b[i], and factors[i][j][1][k] is
	// b[i] + b[(i+1)%3].
	factors [3][3][2][3]uint32
}

// newAVX2Term takes multiples[j] = coefficient·2^(87(j+1)) mod p.
func newAVX2Term(slot int, multiples [3]avx2Limbs) avx2Term {
	t := avx2Term{offset: uintptr(slot) * unsafe.Sizeof(avx2Vector{})}
	for j := range multiples {
		for k := range 3 {
			b := multiples[j][3*k:]
			for i := range 3 {
				t.factors[i][j][0][k], t.factors[i][j][1][k] = uint32(b[i]), uint32(b[i]+b[(i+1)%3])
			}
		}
	}
	return t
}

func (t term) forAVX2() avx2Term {
	shift := new(fr.Element).Exp(fr.NewElement(2), big.NewInt(3*avx2LimbBits))
	multiple := t.coefficient
	var multiples [3]avx2Limbs
	for j := range multiples {
		multiples[j] = toWords(multiple.Mul(&multiple, shift)).avx2Limbs()
	}
	return newAVX2Term(t.slot, multiples)
}

var avx2Kernel = &kernel[avx2Vector, avx2Limbs, avx2Term]{
	rBits: 261, blockLanes: avx2BlockLanes,
	toLimbs: words.avx2Limbs, toTerm: term.forAVX2,
	set:      func(v *avx2Vector, lane int, w words) { v.set(lane, w.avx2Limbs()) },
	get:      func(v *avx2Vector, lane int) words { return v.get(lane).words() },
	multiply: multiplyAVX2, square: squareAVX2, combine: combineAVX2,
}

var avx2Programs = avx2Kernel.programs()

func (p *program) hashAVX2(dst, inputs []Element) { avx2Kernel.hash(avx2Programs[p](), dst, inputs) }

func (v *avx2Vector) set(lane int, l avx2Limbs) {
	for i := range l {
		v[uint(lane)/avx2GroupLanes][i][uint(lane)%avx2GroupLanes] = l[i]
	}
}

func (v *avx2Vector) get(lane int) (l avx2Limbs) {
	for i := range l {
		l[i] = v[uint(lane)/avx2GroupLanes][i][uint(lane)%avx2GroupLanes]
	}
	return l
}

func (w words) avx2Limbs() avx2Limbs {
	const m = avx2LimbMask
	return avx2Limbs{
		w.w0 & m, w.w0 >> 29 & m, (w.w0>>58 | w.w1<<6) & m,
		w.w1 >> 23 & m, (w.w1>>52 | w.w2<<12) & m,
		w.w2 >> 17 & m, (w.w2>>46 | w.w3<<18) & m,
		w.w3 >> 11 & m, w.w3 >> 40,
	}
}

// words needs l to be below 2^256.
func (l avx2Limbs) words() words {
	return words{
		l[0] | l[1]<<29 | l[2]<<58,
		l[2]>>6 | l[3]<<23 | l[4]<<52,
		l[4]>>12 | l[5]<<17 | l[6]<<46,
		l[6]>>18 | l[7]<<11 | l[8]<<40,
	}
}
