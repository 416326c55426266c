// Package poseidon computes the Poseidon hash over BN254's scalar field as
// circomlib defines it, for two inputs (t = 3) and three (t = 4).
//
// [Hash2] and [Hash3] compute one hash. [Batch2] and [Batch3] compute many, and
// are far faster where the CPU has AVX2 or AVX-512 IFMA, given 32 hashes or more
// at a time. All are safe for concurrent use. None runs in constant time.
//
// [Kernel] names the code in use. GODEBUG=cpu.avx512ifma=off in the environment
// selects the AVX2 kernel. GODEBUG=cpu.avx2=off, or the build tag purego,
// selects the portable code.
package poseidon

//go:generate go run -C _asm ./constants ../constants.go
//go:generate go run -C _asm ./kernel -out ../kernel_amd64.s -pkg poseidon
//go:generate go run -C _asm ./kernel -avx2 -out ../avx2_amd64.s -pkg poseidon

// An Element is a big-endian number. Inputs are taken modulo the field's prime,
// so a SHA-256 digest will do as it is. Results are below the prime.
type Element [32]byte

// Hash2 returns Poseidon(a, b).
func Hash2(a, b Element) Element { return program2.hashOne(a, b) }

// Hash3 returns Poseidon(a, b, c).
func Hash3(a, b, c Element) Element { return program3.hashOne(a, b, c) }

// Batch2 sets dst[i] to Poseidon(inputs[2i], inputs[2i+1]).
// It panics unless inputs is twice as long as dst. The two must not overlap.
func Batch2(dst, inputs []Element) { program2.hash(dst, inputs) }

// Batch3 sets dst[i] to Poseidon(inputs[3i], inputs[3i+1], inputs[3i+2]).
// It panics unless inputs is three times as long as dst. The two must not overlap.
func Batch3(dst, inputs []Element) { program3.hash(dst, inputs) }

// Kernel names the code that hashes batches here: "avx512-ifma", "avx2" or "portable".
func Kernel() string {
	switch {
	case hasIFMA:
		return "avx512-ifma"
	case hasAVX2:
		return "avx2"
	}
	return "portable"
}

func (p *program) hashOne(inputs ...Element) Element {
	var dst [1]Element
	p.hash(dst[:], inputs)
	return dst[0]
}

func (p *program) hash(dst, inputs []Element) {
	if len(inputs) != p.inputs*len(dst) {
		panic("poseidon: the number of inputs does not fit the number of hashes")
	}
	// The smallest batches do not repay a kernel's idle lanes.
	switch {
	case hasIFMA && len(dst) > 1:
		p.hashIFMA(dst, inputs)
	case hasAVX2 && len(dst) > 2:
		p.hashAVX2(dst, inputs)
	default:
		p.hashPortable(dst, inputs)
	}
}
