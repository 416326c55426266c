//go:build !purego

package poseidon

import (
	"math/big"
	"sync"
	"unsafe"

	"github.com/consensys/gnark-crypto/ecc/bn254/fr"
	"golang.org/x/sys/cpu"
)

var hasIFMA = cpu.X86.HasAVX512F && cpu.X86.HasAVX512IFMA

const (
	limbBits = 52
	limbMask = 1<<limbBits - 1

	groupLanes  = 8  // one register
	blockLanes  = 16 // what the assembly works on at once
	vectorLanes = 32
)

// limbs is a number below R = 2^260 (about 84.6p) in 52-bit limbs, low limb first.
type limbs [5]uint64

// A vector holds one field element for each of 32 hashes, by group, limb and
// lane, in Montgomery form: v stands for v/R mod p.
//
// Elements are not reduced below p. Each operation divides a sum T by R modulo p,
// and gives less than T/R + 5p. Coefficients are below p, and a step has at most
// six terms, so these bounds hold throughout:
//
//	input  < 2^256·p/R + 5p            < 6p
//	x      < 6p + 6·12p·p/R + 1 + 5p   < 12p
//	x², x⁴ < (12p)²/R + 5p             < 7p
//	y      < 7p·12p/R + 5p             < 6p
//	hash   < 12p·p/R + 5p              < 2^256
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

// combine sets dst = plain + (constant + Σ coefficient·slot)/R.
//
//go:noescape
func combine(dst, plain *vector, slots *[slotCount]vector, constant *limbs, terms []limbTerm, blocks int)

// A limbProgram is a program with its numbers as the assembly needs them.
type limbProgram struct {
	enter vector // R², which brings an input into Montgomery form
	leave vector // the program's scale, without R, which brings the hash out of it
	steps []limbStep
}

type limbStep struct {
	plain    int
	constant limbs // times R²
	terms    []limbTerm
}

type limbTerm struct {
	offset      uintptr // of the slot, in bytes
	coefficient limbs   // times R
}

var limbPrograms = map[*program]func() *limbProgram{
	&program2: sync.OnceValue(program2.inLimbs),
	&program3: sync.OnceValue(program3.inLimbs),
}

func (p *program) inLimbs() *limbProgram {
	r := *new(fr.Element).Exp(fr.NewElement(2), big.NewInt(260))
	rr := *new(fr.Element).Square(&r)
	product := func(a, b fr.Element) limbs { return toLimbs(a.Mul(&a, &b).Bits()) }

	l := new(limbProgram)
	for lane := range vectorLanes {
		l.enter.set(lane, toLimbs(rr.Bits()))
		l.leave.set(lane, toLimbs(p.scale.Bits()))
	}
	for _, s := range p.steps {
		var terms []limbTerm
		for _, t := range s.terms {
			terms = append(terms, limbTerm{uintptr(t.slot) * unsafe.Sizeof(vector{}), product(t.coefficient, r)})
		}
		l.steps = append(l.steps, limbStep{s.plain, product(s.constant, rr), terms})
	}
	return l
}

// On the heap the slots start on a cache line, as they need not on the stack.
var slotPool = sync.Pool{New: func() any { return new([slotCount]vector) }}

func (p *program) hashIFMA(dst, inputs []Element) {
	l := limbPrograms[p]()
	slots := slotPool.Get().(*[slotCount]vector)
	defer slotPool.Put(slots)
	for len(dst) > 0 {
		// Lanes past the last hash compute on what was left in them, which is not read.
		lanes := min(len(dst), vectorLanes)
		blocks := (lanes + blockLanes - 1) / blockLanes
		for i := range p.inputs {
			for lane := range lanes {
				slots[i].set(lane, toLimbs(inputs[lane*p.inputs+i].words()))
			}
			multiply(&slots[i], &slots[i], &l.enter, blocks)
		}

		var x *vector
		for n := range l.steps {
			s, y := &l.steps[n], &slots[ySlot(n)]
			x = &slots[xSlot(n)]
			combine(x, &slots[s.plain], slots, &s.constant, s.terms, blocks)
			if n < len(l.steps)-1 {
				square(y, x, blocks)
				square(y, y, blocks)
				multiply(y, y, x, blocks)
			}
		}

		multiply(x, x, &l.leave, blocks)
		for lane := range lanes {
			dst[lane].setReduced(x.get(lane).words())
		}
		dst, inputs = dst[lanes:], inputs[lanes*p.inputs:]
	}
}

func (v *vector) set(lane int, l limbs) {
	for i, limb := range l {
		v[lane/groupLanes][i][lane%groupLanes] = limb
	}
}

func (v *vector) get(lane int) (l limbs) {
	for i := range l {
		l[i] = v[lane/groupLanes][i][lane%groupLanes]
	}
	return l
}

func toLimbs(w words) limbs {
	return limbs{
		w[0] & limbMask,
		(w[0]>>52 | w[1]<<12) & limbMask,
		(w[1]>>40 | w[2]<<24) & limbMask,
		(w[2]>>28 | w[3]<<36) & limbMask,
		w[3] >> 16,
	}
}

// words needs l to be below 2^256.
func (l limbs) words() words {
	return words{l[0] | l[1]<<52, l[1]>>12 | l[2]<<40, l[2]>>24 | l[3]<<28, l[3]>>36 | l[4]<<16}
}
