package main

import "math/big"

const (
	fieldBits  = 254
	fullRounds = 8
)

// A grain is the 80-bit LFSR from which the Poseidon paper draws an instance's
// constants (eprint 2019/458, "Concrete instantiations and details").
type grain struct{ bits []uint }

func newGrain(width, partialRounds int) *grain {
	const primeField, powerSbox = 1, 0
	g := new(grain)
	for _, field := range []struct{ value, bits int }{
		{primeField, 2}, {powerSbox, 4}, {fieldBits, 12}, {width, 12},
		{fullRounds, 10}, {partialRounds, 10}, {1<<30 - 1, 30},
	} {
		for i := field.bits - 1; i >= 0; i-- {
			g.bits = append(g.bits, uint(field.value>>i&1))
		}
	}
	for range 160 {
		g.shift()
	}
	return g
}

func (g *grain) shift() uint {
	b := g.bits
	next := b[62] ^ b[51] ^ b[38] ^ b[23] ^ b[13] ^ b[0]
	g.bits = append(b[1:], next)
	return next
}

// number draws fieldBits bits. Of each pair that the register gives, the second
// counts only if the first is 1.
func (g *grain) number() *big.Int {
	n := new(big.Int)
	for i := fieldBits - 1; i >= 0; {
		if keep, bit := g.shift(), g.shift(); keep == 1 {
			n.SetBit(n, i, bit)
			i--
		}
	}
	return n
}

// An instance is Poseidon as the paper states it.
type instance struct {
	width, partialRounds int
	roundConstants       [][]*big.Int // by round, then by state element
	mds                  [][]*big.Int
}

func newInstance(width, partialRounds int) instance {
	in := instance{width: width, partialRounds: partialRounds}
	g := newGrain(width, partialRounds)
	for range fullRounds + partialRounds {
		var constants []*big.Int
		for len(constants) < width {
			if n := g.number(); n.Cmp(prime) < 0 {
				constants = append(constants, n)
			}
		}
		in.roundConstants = append(in.roundConstants, constants)
	}

	// For circomlib's widths 3 and 4, the first Cauchy matrix drawn is the one in use.
	points := make([]*big.Int, 2*width)
	for i := range points {
		points[i] = g.number()
	}
	for _, x := range points[:width] {
		var row []*big.Int
		for _, y := range points[width:] {
			row = append(row, inverse(add(x, y)))
		}
		in.mds = append(in.mds, row)
	}
	return in
}

func (in instance) isPartial(round int) bool {
	return round >= fullRounds/2 && round < fullRounds/2+in.partialRounds
}
