package pipeline_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"trailctl/ingest"
	"trailctl/pipeline"
)

func Example() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	// With no Registry, the vault rehearses against a local file.
	vault := filepath.Join(dir, "vault")
	if _, err := pipeline.Init(pipeline.InitOptions{Vault: vault}); err != nil {
		log.Fatal(err)
	}
	for range 2 {
		result, err := pipeline.Backfill(context.Background(), pipeline.Options{
			Vault:  vault,
			Inputs: []ingest.Input{{Name: "../examples/splunk-export.json"}},
		})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("run %d: %d added, %d known\n", result.Checkpoint, result.Added, result.Known)
	}
	// Output:
	// run 1: 318 added, 0 known
	// run 2: 0 added, 318 known
}
