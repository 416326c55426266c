package main

import (
	"log"
	"math/big"
	"slices"
)

var (
	prime, _ = new(big.Int).SetString("30644e72e131a029b85045b68181585d2833e84879b9709143e1f593f0000001", 16)
	zero     = big.NewInt(0)
	one      = big.NewInt(1)
)

func reduce(a *big.Int) *big.Int  { return a.Mod(a, prime) }
func add(a, b *big.Int) *big.Int  { return reduce(new(big.Int).Add(a, b)) }
func mul(a, b *big.Int) *big.Int  { return reduce(new(big.Int).Mul(a, b)) }
func negate(a *big.Int) *big.Int  { return reduce(new(big.Int).Neg(a)) }
func inverse(a *big.Int) *big.Int { return new(big.Int).ModInverse(a, prime) }
func fifth(a *big.Int) *big.Int   { return new(big.Int).Exp(a, big.NewInt(5), prime) }
func isNonzero(a *big.Int) bool   { return a.Sign() != 0 }

// A form is a linear combination of unknowns: the number 1 (unknown 0), the
// hash's inputs and the S-boxes' outputs. Every value in Poseidon is one.
type form []*big.Int

const maxUnknowns = 100

func zeroForm() form { return slices.Repeat(form{zero}, maxUnknowns) }

func unknown(index int) form {
	f := zeroForm()
	f[index] = one
	return f
}

// plus returns f + factor·g.
func (f form) plus(factor *big.Int, g form) form {
	sum := make(form, len(f))
	for i := range f {
		sum[i] = add(f[i], mul(factor, g[i]))
	}
	return sum
}

func (f form) times(factor *big.Int) form { return zeroForm().plus(factor, f) }

func (f form) isConstant() bool { return !slices.ContainsFunc(f[1:], isNonzero) }

// solve returns the weights with which the independent forms of basis add up to
// target. Gaussian elimination also proves that such weights exist.
func solve(target form, basis []form) []*big.Int {
	// Each row carries, after its form, how much of each basis form it holds.
	var rows []form
	for i, f := range basis {
		rows = append(rows, slices.Concat(f, unknown(i)))
	}
	rows = append(rows, slices.Concat(target, zeroForm()))
	for i, row := range rows[:len(basis)] {
		pivot := slices.IndexFunc(row, isNonzero)
		for j := i + 1; j < len(rows); j++ {
			rows[j] = rows[j].plus(negate(mul(rows[j][pivot], inverse(row[pivot]))), row)
		}
	}
	rest := rows[len(basis)]
	if slices.ContainsFunc(rest[:maxUnknowns], isNonzero) {
		log.Fatal("a value is no combination of the operands chosen for it")
	}
	return rest[maxUnknowns:].times(negate(one))[:len(basis)]
}
