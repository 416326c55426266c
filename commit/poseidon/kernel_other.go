//go:build !amd64 || purego

package poseidon

const hasIFMA = false

func (p *program) hashIFMA(dst, inputs []Element) { panic("poseidon: this build has no kernel") }
