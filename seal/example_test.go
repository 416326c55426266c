package seal_test

import (
	"fmt"
	"log"

	"trailctl/seal"
)

func Example() {
	holder, err := seal.GenerateKey()
	if err != nil {
		log.Fatal(err)
	}
	sealer, err := seal.NewSealer(holder.Public())
	if err != nil {
		log.Fatal(err)
	}
	document := sealer.Seal(nil, []byte(`{"tool":"search"}`))

	plaintext, err := seal.NewOpener(holder).Open(document)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", plaintext)
	// Output: {"tool":"search"}
}
