package poseidon_test

import (
	"fmt"

	"trailctl/commit/poseidon"
)

func Example() {
	one, two := poseidon.Element{31: 1}, poseidon.Element{31: 2}
	fmt.Printf("%x\n", poseidon.Hash2(one, two))

	hashes := make([]poseidon.Element, 2)
	poseidon.Batch2(hashes, []poseidon.Element{one, two, {}, {}})
	fmt.Printf("%x\n%x\n", hashes[0], hashes[1])
	// Output:
	// 115cc0f5e7d690413df64c6b9662e9cf2a3617f2743245519e19607a4417189a
	// 115cc0f5e7d690413df64c6b9662e9cf2a3617f2743245519e19607a4417189a
	// 2098f5fb9e239eab3ceac3f27b81e481dc3124d55ffed523a839ee8446b64864
}
