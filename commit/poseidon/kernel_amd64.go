//go:build !purego

package poseidon

import (
	"unsafe"

	"github.com/consensys/gnark-crypto/ecc/bn254/fr"
	"golang.org/x/sys/cpu"
)

// Every CPU with IFMA has AVX2. Asking for it lets cpu.avx2=off turn off both kernels.
var hasIFMA = cpu.X86.HasAVX2 && cpu.X86.HasAVX512F && cpu.X86.HasAVX512IFMA

const (
	limbBits = 52
	limbMask = 1<<limbBits - 1

	groupLanes = 8  // one register
	blockLanes = 16 // what the assembly works on at once
)

// limbs is a number below R = 2^260 (about 84.6p) in 52-bit limbs, low limb first.
type limbs [5]uint64

// A vector holds one field element for each of 32 hashes, by group, limb and
// lane, in Montgomery form: v stands for v/R mod p.
//
// Elements are not reduced below p. A product T gives less than T/R + 4p. Each
// of a step's terms, at most six, adds less than 4p + slot·p/R, and its constant
// and its reduction less than p each. So these bounds hold throughout:
//
//	input  < 2^256·p/R + 4p             < 8p
//	x      < 8p + 6(4p + 37p·p/R) + 2p  < 37p
//	x²     < (37p)²/R + 4p              < 20.2p
//	x⁴     < (20.2p)²/R + 4p            < 9p
//	y      < 9p·37p/R + 4p              < 8p
//	hash   < 37p·p/R + 4p               < 2^256
type vector [vectorLanes / groupLanes][len(limbs{})][groupLanes]uint64

// The assembly works on the first blocks·16 lanes, for blocks of 1 or 2.
// dst may be any of the operands.

// multiply sets dst = a·b/R.
//
//go:noescape
func multiply(dst, a, b *vector, blocks int)

// square sets dst = a²/R.
//
//go:noescape
func square(dst, a *vector, blocks int)

// combine sets dst = plain + constant + Σ coefficient·slot.
//
//go:noescape
func combine(dst, plain *vector, slots *[slotCount]vector, constant *limbs, terms []limbTerm, blocks int)

// A limbTerm holds its coefficient once for each limb of the slot, already
// shifted and reduced. The products are then six limbs long, not ten, and take
// one step of reduction, not five.
type limbTerm struct {
	offset    uintptr             // of the slot, in bytes
	multiples [len(limbs{})]limbs // coefficient·2^(52(i+1)) mod p
}

func (t term) inLimbs() limbTerm {
	l := limbTerm{offset: uintptr(t.slot) * unsafe.Sizeof(vector{})}
	radix, multiple := fr.NewElement(1<<limbBits), t.coefficient
	for i := range l.multiples {
		l.multiples[i] = toWords(multiple.Mul(&multiple, &radix)).limbs()
	}
	return l
}

var ifmaKernel = &kernel[vector, limbs, limbTerm]{
	rBits: 260, blockLanes: blockLanes,
	toLimbs: words.limbs, toTerm: term.inLimbs, set: (*vector).set, get: (*vector).get,
	multiply: multiply, square: square, combine: combine,
}

var ifmaPrograms = ifmaKernel.programs()

func (p *program) hashIFMA(dst, inputs []Element) { ifmaKernel.hash(ifmaPrograms[p](), dst, inputs) }

func (v *vector) set(lane int, w words) {
	g, i := &v[uint(lane)/groupLanes], uint(lane)%groupLanes
	g[0][i], g[1][i], g[2][i], g[3][i], g[4][i] = w.split()
}

// get needs the lane to be below 2^256.
func (v *vector) get(lane int) words {
	g, i := &v[uint(lane)/groupLanes], uint(lane)%groupLanes
	return words{g[0][i] | g[1][i]<<52, g[1][i]>>12 | g[2][i]<<40, g[2][i]>>24 | g[3][i]<<28, g[3][i]>>36 | g[4][i]<<16}
}

func (w words) split() (l0, l1, l2, l3, l4 uint64) {
	return w.w0 & limbMask,
		(w.w0>>52 | w.w1<<12) & limbMask,
		(w.w1>>40 | w.w2<<24) & limbMask,
		(w.w2>>28 | w.w3<<36) & limbMask,
		w.w3 >> 16
}

func (w words) limbs() (l limbs) {
	l[0], l[1], l[2], l[3], l[4] = w.split()
	return l
}
