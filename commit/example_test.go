package commit_test

import (
	"fmt"
	"log"

	"trailctl/commit"
)

// The example that Lemma publishes. A new document takes commit.NewRandomness().
func Example() {
	randomness, err := commit.ParseRandomness("3d9f0a51c7b48e26f1a05d3c8b7e42906fd15a83c26b4e0197df3a5c8b1e64")
	if err != nil {
		log.Fatal(err)
	}
	record := `{"ts":"2026-08-26T04:12:07.881Z","server":"splunk-mcp","tool":"run_saved_search",
		"actor":"agent:ops-bot","argsHash":"0x2f1c…","outcome":"ok"}`
	roots, err := commit.Roots([]commit.Document{{JSON: []byte(record), Randomness: randomness}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(roots[0])
	// Output: 0x16466efede767e5c6d584d863a8947a50ad98c99ea3496169e4b3277129b76ad
}

func ExampleUnbound() {
	fmt.Println(commit.Unbound([]byte(`{"allow":["ops"],"deny":[]}`)))
	// Output: [$["deny"] is an empty array, which is not bound]
}
