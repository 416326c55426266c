// Kernel writes the field arithmetic of package poseidon: for AVX-512 IFMA, or
// with -avx2 for AVX2. kernel_amd64.go and avx2_amd64.go there declare the
// functions and state their bounds.
package main

import (
	"flag"
	"math/big"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"

	"trailctl/commit/poseidon/_asm/kernel/avx2"
)

// The memory layout, as in kernel_amd64.go.
const (
	limbCount = 5
	limbBits  = 52
	groups    = 2 // of eight lanes in a block; interleaved, since one alone waits on latency
	limbSize  = 64
	groupSize = limbCount * limbSize
	blockSize = groups * groupSize
	termSize  = 8 + 8*limbCount*limbCount
)

// The plan takes all 32 registers, which is past avo's allocator.
var (
	t = [groups]columns{{Z0, Z1, Z2, Z3, Z4, Z5, Z6, Z7, Z8, Z9}, {Z10, Z11, Z12, Z13, Z14, Z15, Z16, Z17, Z18, Z19}}
	x = [groups][limbCount]VecPhysical{{Z20, Z21, Z22, Z23, Z24}, {Z25, Z26, Z27, Z28, Z29}}

	factor, spare = Z30, Z31
)

func main() {
	forAVX2 := flag.Bool("avx2", false, "write the AVX2 kernel")
	flag.Parse()
	p, _ := new(big.Int).SetString("30644e72e131a029b85045b68181585d2833e84879b9709143e1f593f0000001", 16)
	ConstraintExpr("!purego")
	if *forAVX2 {
		avx2.Emit(p)
	} else {
		f := newField(p)
		f.multiply()
		f.square()
		f.combine()
	}
	Generate()
}

func (f field) multiply() {
	TEXT("multiply", NOSPLIT, "func(dst, a, b *byte, blocks int)")
	dst, a, b := pointer("dst"), pointer("a"), pointer("b")
	eachBlock([]Register{dst, a, b}, func() {
		zeroColumns()
		load(a)
		for j := range limbCount {
			Commentf("t += a * b[%d] << %d", j, limbBits*j)
			for g := range groups {
				VMOVDQU64(limb(b, g, j), factor)
				for i := range limbCount {
					t[g].addProduct(i+j, x[g][i], factor)
				}
			}
		}
		f.reduce(dst)
	})
}

func (f field) square() {
	TEXT("square", NOSPLIT, "func(dst, a *byte, blocks int)")
	dst, a := pointer("dst"), pointer("a")
	eachBlock([]Register{dst, a}, func() {
		zeroColumns()
		load(a)
		Comment("t = 2 * sum of a[i] * a[j] << 52(i+j), for i < j")
		for i := range limbCount {
			for j := i + 1; j < limbCount; j++ {
				for g := range groups {
					t[g].addProduct(i+j, x[g][i], x[g][j])
				}
			}
		}
		for k := 1; k < 2*limbCount-1; k++ {
			for g := range groups {
				VPADDQ(t[g][k], t[g][k], t[g][k])
			}
		}
		Comment("t += sum of a[i]^2 << 104i")
		for i := range limbCount {
			for g := range groups {
				t[g].addProduct(2*i, x[g][i], x[g][i])
			}
		}
		f.reduce(dst)
	})
}

func (f field) combine() {
	TEXT("combine", NOSPLIT, "func(dst, plain, slots, constant *byte, terms []byte, blocks int)")
	dst, plain, slots, constant := pointer("dst"), pointer("plain"), pointer("slots"), pointer("constant")
	eachBlock([]Register{dst, plain, slots}, func() {
		Comment("t = (constant + plain) << 260")
		for g := range groups {
			VPXORQ(t[g][middle], t[g][middle], t[g][middle])
		}
		for i := range limbCount {
			VPBROADCASTQ(Mem{Base: constant, Disp: 8 * i}, factor)
			for g := range groups {
				VPADDQ(limb(plain, g, i), factor, t[g][limbCount+i])
			}
		}
		term, left := Load(Param("terms").Base(), GP64()), Load(Param("terms").Len(), GP64())
		TESTQ(left, left)
		JZ(LabelRef("summed"))

		Label("term")
		Comment("t += sum of slot[i] * multiples[i] << 208")
		slot := GP64()
		MOVQ(Mem{Base: term}, slot)
		ADDQ(slots, slot)
		load(slot)
		for i := range limbCount {
			for j := range limbCount {
				VPBROADCASTQ(Mem{Base: term, Disp: 8 + 8*(limbCount*i+j)}, factor)
				for g := range groups {
					t[g].addProduct(middle+j, x[g][i], factor)
				}
			}
		}
		ADDQ(U32(termSize), term)
		DECQ(left)
		JNZ(LabelRef("term"))

		Label("summed")
		f.finish(dst)
	})
}

func pointer(name string) Register { return Load(Param(name), GP64()) }

// eachBlock emits the rest of a function: a loop that moves pointers over the
// blocks. Blocks are independent, so the CPU starts one during the last one's carries.
func eachBlock(pointers []Register, body func()) {
	left := Load(Param("blocks"), GP64())
	Label("block")
	body()
	for _, p := range pointers {
		ADDQ(U32(blockSize), p)
	}
	DECQ(left)
	JNZ(LabelRef("block"))
	VZEROUPPER()
	RET()
}

func limb(block Register, group, i int) Mem {
	return Mem{Base: block, Disp: group*groupSize + i*limbSize}
}

// load sets x to a block.
func load(block Register) {
	for i := range limbCount {
		for g := range groups {
			VMOVDQU64(limb(block, g, i), x[g][i])
		}
	}
}
