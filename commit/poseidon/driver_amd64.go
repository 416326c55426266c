//go:build !purego

package poseidon

import (
	"math/big"
	"sync"

	"github.com/consensys/gnark-crypto/ecc/bn254/fr"
)

// vectorLanes is how many hashes a kernel takes through each step together.
const vectorLanes = 32

// Each kernel has its own type for a vector of numbers, for one number, and for a term.
type (
	vectorType interface{ vector | avx2Vector }
	limbsType  interface{ limbs | avx2Limbs }
	termType   interface{ limbTerm | avx2Term }
)

// A kernel is the arithmetic for one instruction set. Its numbers are in
// Montgomery form: v stands for v/R mod p.
type kernel[V vectorType, L limbsType, T termType] struct {
	rBits      int64 // R = 2^rBits
	blockLanes int   // what the assembly works on at once

	toLimbs func(words) L
	toTerm  func(term) T
	set     func(v *V, lane int, w words)
	get     func(v *V, lane int) words

	multiply func(dst, a, b *V, blocks int)
	square   func(dst, a *V, blocks int)
	combine  func(dst, plain *V, slots *[slotCount]V, constant *L, terms []T, blocks int)

	// On the heap the slots start on a cache line, as they need not on the stack.
	slotPool sync.Pool
}

// A kernelProgram is a program with its numbers as one kernel needs them.
type kernelProgram[V vectorType, L limbsType, T termType] struct {
	enter  V // R², which brings an input into Montgomery form
	leave  V // the program's scale, without R, which brings the hash out of it
	inputs int
	steps  []kernelStep[L, T]
}

type kernelStep[L limbsType, T termType] struct {
	plain    int
	constant L // times R
	terms    []T
}

// programs returns, for each program, a function that converts it on first use.
func (k *kernel[V, L, T]) programs() map[*program]func() *kernelProgram[V, L, T] {
	all := map[*program]func() *kernelProgram[V, L, T]{}
	for _, p := range []*program{&program2, &program3} {
		all[p] = sync.OnceValue(func() *kernelProgram[V, L, T] { return k.convert(p) })
	}
	return all
}

func (k *kernel[V, L, T]) convert(p *program) *kernelProgram[V, L, T] {
	r := new(fr.Element).Exp(fr.NewElement(2), big.NewInt(k.rBits))
	rr := new(fr.Element).Square(r)

	converted := &kernelProgram[V, L, T]{inputs: p.inputs}
	for lane := range vectorLanes {
		k.set(&converted.enter, lane, toWords(rr))
		k.set(&converted.leave, lane, toWords(&p.scale))
	}
	for _, s := range p.steps {
		terms := make([]T, len(s.terms))
		for i, t := range s.terms {
			terms[i] = k.toTerm(t)
		}
		constant := k.toLimbs(toWords(new(fr.Element).Mul(&s.constant, r)))
		converted.steps = append(converted.steps, kernelStep[L, T]{s.plain, constant, terms})
	}
	return converted
}

func (k *kernel[V, L, T]) hash(p *kernelProgram[V, L, T], dst, inputs []Element) {
	slots, reused := k.slotPool.Get().(*[slotCount]V)
	if !reused {
		slots = new([slotCount]V)
	}
	defer k.slotPool.Put(slots)
	for len(dst) > 0 {
		// Lanes past the last hash compute on what was left in them, which is not read.
		lanes := min(len(dst), vectorLanes)
		blocks := (lanes + k.blockLanes - 1) / k.blockLanes
		for i := range p.inputs {
			for lane := range lanes {
				k.set(&slots[i], lane, inputs[lane*p.inputs+i].words())
			}
			k.multiply(&slots[i], &slots[i], &p.enter, blocks)
		}

		var x *V
		for n := range p.steps {
			s, y := &p.steps[n], &slots[ySlot(n)]
			x = &slots[xSlot(n)]
			k.combine(x, &slots[s.plain], slots, &s.constant, s.terms, blocks)
			if n < len(p.steps)-1 {
				k.square(y, x, blocks)
				k.square(y, y, blocks)
				k.multiply(y, y, x, blocks)
			}
		}

		k.multiply(x, x, &p.leave, blocks)
		for lane := range lanes {
			dst[lane].setReduced(k.get(x, lane))
		}
		dst, inputs = dst[lanes:], inputs[lanes*p.inputs:]
	}
}

func toWords(e *fr.Element) words {
	w := e.Bits()
	return words{w[0], w[1], w[2], w[3]}
}
