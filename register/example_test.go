package register_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"trailctl/ingest"
	"trailctl/pipeline"
	"trailctl/register"
)

// A backfill that has no time for its calls leaves them to Run.
func Example() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	vault := filepath.Join(dir, "vault")
	calls := strings.NewReader(`{"ts":"2026-08-26T04:12:07Z","server":"files","tool":"read","outcome":"ok"}` + "\n")
	if _, err := pipeline.Init(pipeline.InitOptions{Vault: vault}); err != nil {
		log.Fatal(err)
	}
	hurried := pipeline.Options{Vault: vault, Inputs: []ingest.Input{{Name: "calls", Reader: calls}}, Upload: register.Options{MaxTime: 1}}
	if _, err := pipeline.Backfill(context.Background(), hurried); err != nil {
		log.Fatal(err)
	}

	owed, _ := register.Owed(vault)
	fmt.Println("pending:", owed.PendingCheckpoints, "checkpoints,", owed.PendingCalls, "call")
	result, err := register.Run(context.Background(), register.Options{Vault: vault})
	fmt.Println("registered:", result.Calls, "pending:", result.PendingCalls, err)
	// Output:
	// pending: 0 checkpoints, 1 call
	// registered: 1 pending: 0 <nil>
}
