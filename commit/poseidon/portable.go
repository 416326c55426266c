package poseidon

import "github.com/consensys/gnark-crypto/ecc/bn254/fr"

// portableLanes is how many hashes the portable code takes through each step
// together. Their multiplications are independent, so the CPU overlaps them.
const portableLanes = 32

func (p *program) hashPortable(dst, inputs []Element) {
	var memory [slotCount + 1][portableLanes]fr.Element
	for len(dst) > 0 {
		lanes := min(len(dst), portableLanes)
		slot := func(i int) fr.Vector { return memory[i][:lanes] }
		for i, input := range inputs[:lanes*p.inputs] {
			input.setReduced(input.words())
			memory[i%p.inputs][i/p.inputs].SetBytes(input[:])
		}

		var x fr.Vector
		product := slot(slotCount)
		for n := range p.steps {
			s, y := &p.steps[n], slot(ySlot(n))
			x = slot(xSlot(n))
			for i := range product {
				product[i] = s.constant
			}
			x.Add(slot(s.plain), product)
			for i := range s.terms {
				product.ScalarMul(slot(s.terms[i].slot), &s.terms[i].coefficient)
				x.Add(x, product)
			}
			if n < len(p.steps)-1 {
				y.Mul(x, x)
				y.Mul(y, y)
				y.Mul(y, x)
			}
		}

		x.ScalarMul(x, &p.scale)
		for i := range x {
			dst[i] = x[i].Bytes()
		}
		dst, inputs = dst[lanes:], inputs[lanes*p.inputs:]
	}
}
