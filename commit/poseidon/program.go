package poseidon

import (
	"encoding/binary"
	"math/bits"

	"github.com/consensys/gnark-crypto/ecc/bn254/fr"
)

// A program is one width of the hash, rewritten by _asm/constants as a step for
// each S-box. The kernels and the portable code all run it.
//
// The inputs start in the first slots. Step n computes
//
//	x = constant + slots[plain] + Σ coefficient·slots[slot]
//	y = x^5
//
// and leaves them in xSlot(n) and ySlot(n). The last step has no y: its x, times
// scale, is the hash.
type program struct {
	inputs int
	scale  fr.Element
	steps  []step
}

type step struct {
	plain    int
	constant fr.Element
	terms    []term
}

type term struct {
	slot        int
	coefficient fr.Element
}

// No step reads a value that is ringSize steps old.
const (
	ringSize  = 8
	slotCount = 2 * ringSize
)

func xSlot(step int) int { return step % ringSize }
func ySlot(step int) int { return ringSize + step%ringSize }

// words is a 256-bit number, low word first. Unlike an array, it stays in registers.
type words struct{ w0, w1, w2, w3 uint64 }

var prime = words{0x43e1f593f0000001, 0x2833e84879b97091, 0xb85045b68181585d, 0x30644e72e131a029}

func (e *Element) words() words {
	order := binary.BigEndian
	return words{order.Uint64(e[24:]), order.Uint64(e[16:]), order.Uint64(e[8:]), order.Uint64(e[:])}
}

// setReduced sets e to w modulo the prime. That takes at most five subtractions,
// where gnark-crypto would go through math/big.
func (e *Element) setReduced(w words) {
	for {
		d0, borrow := bits.Sub64(w.w0, prime.w0, 0)
		d1, borrow := bits.Sub64(w.w1, prime.w1, borrow)
		d2, borrow := bits.Sub64(w.w2, prime.w2, borrow)
		d3, borrow := bits.Sub64(w.w3, prime.w3, borrow)
		if borrow != 0 {
			break
		}
		w = words{d0, d1, d2, d3}
	}
	binary.BigEndian.PutUint64(e[24:], w.w0)
	binary.BigEndian.PutUint64(e[16:], w.w1)
	binary.BigEndian.PutUint64(e[8:], w.w2)
	binary.BigEndian.PutUint64(e[:], w.w3)
}
