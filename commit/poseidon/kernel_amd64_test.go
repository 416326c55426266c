//go:build !purego

package poseidon

import (
	"math/big"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"
	"unsafe"

	"github.com/consensys/gnark-crypto/ecc/bn254/fr"
)

func timesPrime(n int64) *big.Int { return new(big.Int).Mul(fr.Modulus(), big.NewInt(n)) }

func edgeLimbs(random *rand.Rand, limit *big.Int) (l limbs) {
	n := edgeNumber(random, limit)
	for i := range l {
		l[i] = new(big.Int).And(n, big.NewInt(limbMask)).Uint64()
		n.Rsh(n, limbBits)
	}
	return l
}

func edgeVector(random *rand.Rand, limit *big.Int) (v vector) {
	for lane := range vectorLanes {
		v.set(lane, edgeLimbs(random, limit))
	}
	return v
}

func (l limbs) number() *big.Int {
	n := new(big.Int)
	for i, limb := range l {
		n.Add(n, new(big.Int).Lsh(new(big.Int).SetUint64(limb), uint(limbBits*i)))
	}
	return n
}

func times(a, b limbs) *big.Int { return new(big.Int).Mul(a.number(), b.number()) }

// checkReduction demands that each lane is its sum divided by R, below limit, in 52-bit limbs.
func checkReduction(t *testing.T, name string, got *vector, limit *big.Int, sum func(lane int) *big.Int) {
	t.Helper()
	for lane := range vectorLanes {
		l := got.get(lane)
		difference := new(big.Int).Lsh(l.number(), 260)
		difference.Sub(difference, sum(lane)).Mod(difference, fr.Modulus())
		if difference.Sign() != 0 || l.number().Cmp(limit) >= 0 || (l[0]|l[1]|l[2]|l[3]|l[4]) > limbMask {
			t.Fatalf("%s, lane %d: %x is no reduction of %x below %x", name, lane, l, sum(lane), limit)
		}
	}
}

func TestArithmeticAtItsBounds(t *testing.T) {
	if !hasIFMA {
		t.Skip("this CPU has no AVX-512 IFMA")
	}
	const blocks = vectorLanes / blockLanes
	random := rand.New(rand.NewPCG(3, 3))
	var got vector
	for round := range 280 {
		for _, c := range []struct{ a, b, limit *big.Int }{
			{powerOfTwo(256), timesPrime(1), timesPrime(6)},
			{timesPrime(7), timesPrime(12), timesPrime(6)},
			{timesPrime(12), timesPrime(1), powerOfTwo(256)},
		} {
			a, b := edgeVector(random, c.a), edgeVector(random, c.b)
			multiply(&got, &a, &b, blocks)
			checkReduction(t, "multiply", &got, c.limit, func(lane int) *big.Int { return times(a.get(lane), b.get(lane)) })
		}

		x := edgeVector(random, timesPrime(12))
		square(&got, &x, blocks)
		checkReduction(t, "square", &got, timesPrime(7), func(lane int) *big.Int { return times(x.get(lane), x.get(lane)) })

		var slots [slotCount]vector
		var terms []limbTerm
		for i := range round % 7 {
			slots[i] = edgeVector(random, timesPrime(12))
			terms = append(terms, limbTerm{uintptr(i) * unsafe.Sizeof(x), edgeLimbs(random, timesPrime(1))})
		}
		plain, constant := edgeVector(random, timesPrime(6)), edgeLimbs(random, timesPrime(1))
		combine(&got, &plain, &slots, &constant, terms, blocks)
		checkReduction(t, "combine", &got, timesPrime(12), func(lane int) *big.Int {
			sum := new(big.Int).Lsh(plain.get(lane).number(), 260)
			for i, term := range terms {
				sum.Add(sum, times(slots[i].get(lane), term.coefficient))
			}
			return sum.Add(sum, constant.number())
		})
	}
}

func TestProgramsFitTheBounds(t *testing.T) {
	for _, w := range widths {
		for n, s := range w.program.steps {
			isInput, isY := n < w.program.inputs && s.plain == n, s.plain >= ySlot(0)
			if len(s.terms) > 6 || !isInput && !isY {
				t.Errorf("step %d for %d inputs has %d terms and adds slot %d", n, w.program.inputs, len(s.terms), s.plain)
			}
		}
	}
}

func TestGODEBUGSelectsPortableCode(t *testing.T) {
	const setting = "cpu.avx512ifma=off"
	if strings.Contains(os.Getenv("GODEBUG"), setting) {
		if Kernel() != "portable" {
			t.Fatalf("the kernel is %s", Kernel())
		}
		return
	}
	child := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), "GODEBUG="+setting)
	if out, err := child.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS") {
		t.Fatalf("%v\n%s", err, out)
	}
}
