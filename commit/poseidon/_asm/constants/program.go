package main

import (
	"math/big"
	"slices"
)

// ringSize is how many steps' values the hash keeps: see program.go there.
const ringSize = 8

// A value is what one slot holds at some time.
type value struct {
	slot int
	form form
}

type term struct {
	slot        int
	coefficient *big.Int
}

// A step computes x = constant + slot plain + terms, and then y = x^5.
type step struct {
	plain    int
	terms    []term
	constant *big.Int
}

// A program is an instance rewritten as one step for each S-box, and a last one
// whose x, times scale, is the hash.
type program struct {
	steps []step
	scale *big.Int

	inputs, xs, ys []value
}

// compile runs the instance on unknowns, and writes each S-box's input in terms
// of a few values that are still in their slots.
func compile(in instance) *program {
	p := new(program)
	state := []form{zeroForm()}
	for i := range in.width - 1 {
		p.inputs = append(p.inputs, value{slot: i, form: unknown(1 + i)})
		state = append(state, unknown(1+i))
	}
	for round, constants := range in.roundConstants {
		operands := p.operands(in, round)
		for i := range state {
			state[i] = state[i].plus(constants[i], unknown(0))
			if round == 0 && i > 0 {
				operands = p.inputs[i-1 : i]
			}
			if i == 0 || !in.isPartial(round) {
				state[i] = p.sbox(state[i], operands)
			}
		}
		state = mix(in.mds, state)
	}
	p.scale = p.addStep(state[0], p.operands(in, len(in.roundConstants)))
	return p
}

// operands returns values that determine the whole state at a round's start.
//
// After a full round, those are its t outputs, and each partial round adds one.
// From t partial rounds on, the t-1 elements that bypass the S-box can be solved
// from the last t-1 inputs and t outputs of the S-box, so the list stops growing.
func (p *program) operands(in instance, round int) []value {
	partial := 0
	for in.isPartial(round - 1 - partial) {
		partial++
	}
	if partial < in.width {
		return last(p.ys, in.width+partial)
	}
	return slices.Concat(last(p.ys, in.width), last(p.xs, in.width-1))
}

// last returns up to n values from the end, the newest first.
func last(values []value, n int) []value {
	tail := slices.Clone(values[max(0, len(values)-n):])
	slices.Reverse(tail)
	return tail
}

// sbox returns input^5, and adds the step that computes it unless it is constant.
func (p *program) sbox(input form, operands []value) form {
	if input.isConstant() {
		return unknown(0).times(fifth(input[0]))
	}
	n := len(p.steps)
	scale := p.addStep(input, operands)
	y := unknown(1 + len(p.inputs) + n)
	p.xs = append(p.xs, value{n % ringSize, input.times(inverse(scale))})
	p.ys = append(p.ys, value{ringSize + n%ringSize, y})
	return y.times(fifth(scale))
}

// addStep adds a step whose x is target/scale, with the scale that spares the
// first operand its multiplication. The S-box passes it on as scale^5.
func (p *program) addStep(target form, operands []value) (scale *big.Int) {
	basis := []form{unknown(0)}
	for _, operand := range operands {
		basis = append(basis, operand.form)
	}
	weights := solve(target, basis)
	scale = weights[1]
	s := step{plain: operands[0].slot, constant: mul(weights[0], inverse(scale))}
	for i, operand := range operands[1:] {
		s.terms = append(s.terms, term{operand.slot, mul(weights[2+i], inverse(scale))})
	}
	p.steps = append(p.steps, s)
	return scale
}

func mix(mds [][]*big.Int, state []form) []form {
	var mixed []form
	for _, row := range mds {
		sum := zeroForm()
		for j, entry := range row {
			sum = sum.plus(entry, state[j])
		}
		mixed = append(mixed, sum)
	}
	return mixed
}
