//go:build !amd64 || purego

package poseidon

const hasIFMA, hasAVX2 = false, false

func (p *program) hashIFMA(dst, inputs []Element) { panic("poseidon: this build has no kernel") }
func (p *program) hashAVX2(dst, inputs []Element) { panic("poseidon: this build has no kernel") }
