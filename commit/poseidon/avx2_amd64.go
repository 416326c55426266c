//go:build !purego

package poseidon

import (
	"math/big"
	"sync"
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

// An avx2Program is a program with its numbers as the assembly needs them.
type avx2Program struct {
	enter avx2Vector // R², which brings an input into Montgomery form
	leave avx2Vector // the program's scale, without R, which brings the hash out of it
	steps []avx2Step
}

type avx2Step struct {
	plain    int
	constant avx2Limbs // times R
	terms    []avx2Term
}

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

var avx2Programs = map[*program]func() *avx2Program{
	&program2: sync.OnceValue(program2.forAVX2),
	&program3: sync.OnceValue(program3.forAVX2),
}

func (p *program) forAVX2() *avx2Program {
	shift := *new(fr.Element).Exp(fr.NewElement(2), big.NewInt(3*avx2LimbBits))
	r := *new(fr.Element).Exp(shift, big.NewInt(3))
	rr := *new(fr.Element).Square(&r)

	l := &avx2Program{steps: make([]avx2Step, len(p.steps))}
	for lane := range vectorLanes {
		l.enter.set(lane, toWords(&rr).avx2Limbs())
		l.leave.set(lane, toWords(&p.scale).avx2Limbs())
	}
	for n, s := range p.steps {
		terms := make([]avx2Term, len(s.terms))
		for i, t := range s.terms {
			var multiples [3]avx2Limbs
			for j := range multiples {
				multiples[j] = toWords(t.coefficient.Mul(&t.coefficient, &shift)).avx2Limbs()
			}
			terms[i] = newAVX2Term(t.slot, multiples)
		}
		l.steps[n] = avx2Step{s.plain, toWords(s.constant.Mul(&s.constant, &r)).avx2Limbs(), terms}
	}
	return l
}

// On the heap the slots start on a cache line, as they need not on the stack.
var avx2SlotPool = sync.Pool{New: func() any { return new([slotCount]avx2Vector) }}

func (p *program) hashAVX2(dst, inputs []Element) {
	l := avx2Programs[p]()
	slots := avx2SlotPool.Get().(*[slotCount]avx2Vector)
	defer avx2SlotPool.Put(slots)
	for len(dst) > 0 {
		// Lanes past the last hash compute on what was left in them, which is not read.
		lanes := min(len(dst), vectorLanes)
		blocks := (lanes + avx2BlockLanes - 1) / avx2BlockLanes
		for i := range p.inputs {
			for lane := range lanes {
				slots[i].set(lane, inputs[lane*p.inputs+i].words().avx2Limbs())
			}
			multiplyAVX2(&slots[i], &slots[i], &l.enter, blocks)
		}

		var x *avx2Vector
		for n := range l.steps {
			s, y := &l.steps[n], &slots[ySlot(n)]
			x = &slots[xSlot(n)]
			combineAVX2(x, &slots[s.plain], slots, &s.constant, s.terms, blocks)
			if n < len(l.steps)-1 {
				squareAVX2(y, x, blocks)
				squareAVX2(y, y, blocks)
				multiplyAVX2(y, y, x, blocks)
			}
		}

		multiplyAVX2(x, x, &l.leave, blocks)
		for lane := range lanes {
			dst[lane].setReduced(x.get(lane).words())
		}
		dst, inputs = dst[lanes:], inputs[lanes*p.inputs:]
	}
}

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
