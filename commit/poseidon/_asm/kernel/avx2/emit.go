package avx2

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// A sum is a register that takes its first addend as it is, which spares
// clearing it and one addition.
type sum struct {
	register VecPhysical
	started  bool
}

func newSums(registers []VecPhysical) (sums []sum) {
	for _, r := range registers {
		sums = append(sums, sum{register: r})
	}
	return sums
}

func (s *sum) add(a Op) {
	if s.started {
		VPADDQ(a, s.register, s.register)
	} else {
		VMOVDQU(a, s.register)
	}
	s.started = true
}

// addProduct reads only the low 32 bits of each lane of a and b.
func (s *sum) addProduct(a Op, b VecPhysical) {
	if s.started {
		VPMULUDQ(a, b, product)
		VPADDQ(product, s.register, s.register)
	} else {
		VPMULUDQ(a, b, s.register)
	}
	s.started = true
}

// split leaves one limb in the sum, and the rest in carry.
func (s *sum) split() {
	VPSRLQ(Imm(limbBits), s.register, carry)
	VPAND(mask, s.register, s.register)
}

func pointer(name string) Register { return Load(Param(name), GP64()) }

func limb(base Register, i int) Mem { return Mem{Base: base, Disp: i * limbSize} }

func advance(bytes int, pointers ...Register) {
	for _, p := range pointers {
		ADDQ(U32(bytes), p)
	}
}

// newScratch returns room on the stack for some limbs, none across a cache line.
func newScratch(limbs int) Register {
	scratch := GP64()
	LEAQ(AllocLocal((limbs+1)*limbSize).Offset(limbSize-1), scratch)
	ANDQ(I8(-limbSize), scratch)
	return scratch
}

// repeat emits a loop that counts left down to zero, from one or more.
func repeat(name string, left Register, body func()) {
	Label(name)
	body()
	DECQ(left)
	JNZ(LabelRef(name))
}

// eachGroup emits a loop over a block's groups, each with its own limbs of scratch.
func eachGroup(name string, scratch Register, limbs int, body func(own Register)) {
	own, left := GP64(), GP64()
	MOVQ(scratch, own)
	MOVQ(U32(groups), left)
	repeat(name, left, func() {
		body(own)
		advance(limbs*limbSize, own)
	})
}
