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
	"golang.org/x/sys/cpu"
)

func timesPrime(n int64) *big.Int { return new(big.Int).Mul(fr.Modulus(), big.NewInt(n)) }

func edgeLimbs(random *rand.Rand, limit *big.Int) (l limbs) {
	n := edgeNumber(random, limit, limbBits)
	for i := range l {
		l[i] = new(big.Int).And(n, big.NewInt(limbMask)).Uint64()
		n.Rsh(n, limbBits)
	}
	return l
}

func edgeVector(random *rand.Rand, limit *big.Int) (v vector) {
	for lane := range vectorLanes {
		for i, limb := range edgeLimbs(random, limit) {
			v[lane/groupLanes][i][lane%groupLanes] = limb
		}
	}
	return v
}

func (v *vector) limbs(lane int) (l limbs) {
	for i := range l {
		l[i] = v[lane/groupLanes][i][lane%groupLanes]
	}
	return l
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
		l := got.limbs(lane)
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
			{powerOfTwo(256), timesPrime(1), timesPrime(8)},
			{timesPrime(9), timesPrime(37), timesPrime(8)},
			{timesPrime(37), timesPrime(1), powerOfTwo(256)},
		} {
			a, b := edgeVector(random, c.a), edgeVector(random, c.b)
			multiply(&got, &a, &b, blocks)
			checkReduction(t, "multiply", &got, c.limit, func(lane int) *big.Int { return times(a.limbs(lane), b.limbs(lane)) })
		}

		squareLimit := new(big.Int).Div(timesPrime(202), big.NewInt(10))
		for _, c := range []struct{ a, limit *big.Int }{{timesPrime(37), squareLimit}, {squareLimit, timesPrime(9)}} {
			a := edgeVector(random, c.a)
			square(&got, &a, blocks)
			checkReduction(t, "square", &got, c.limit, func(lane int) *big.Int { return times(a.limbs(lane), a.limbs(lane)) })
		}

		var slots [slotCount]vector
		terms := make([]limbTerm, round%7)
		for i := range terms {
			slots[i], terms[i].offset = edgeVector(random, timesPrime(37)), uintptr(i)*unsafe.Sizeof(got)
			for j := range terms[i].multiples {
				terms[i].multiples[j] = edgeLimbs(random, timesPrime(1))
			}
		}
		plain, constant := edgeVector(random, timesPrime(8)), edgeLimbs(random, timesPrime(1))
		combine(&got, &plain, &slots, &constant, terms, blocks)
		checkReduction(t, "combine", &got, timesPrime(37), func(lane int) *big.Int {
			sum := new(big.Int).Add(plain.limbs(lane).number(), constant.number())
			sum.Lsh(sum, limbBits)
			for i, term := range terms {
				for j, limb := range slots[i].limbs(lane) {
					sum.Add(sum, times(limbs{limb}, term.multiples[j]))
				}
			}
			return sum.Lsh(sum, 260-limbBits)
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

func TestGODEBUGSelectsTheKernel(t *testing.T) {
	const variable = "POSEIDON_TEST_KERNEL"
	if want := os.Getenv(variable); want != "" {
		if Kernel() != want {
			t.Fatalf("the kernel is %s, want %s", Kernel(), want)
		}
		return
	}
	kernels := map[string]string{"cpu.avx2=off": "portable", "cpu.avx512ifma=off,cpu.avx2=off": "portable"}
	if cpu.X86.HasAVX2 {
		kernels["cpu.avx512ifma=off"] = "avx2"
	}
	for setting, want := range kernels {
		child := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), "GODEBUG="+setting, variable+"="+want)
		if out, err := child.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS") {
			t.Errorf("GODEBUG=%s: %v\n%s", setting, err, out)
		}
	}
}
