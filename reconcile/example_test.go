package reconcile_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"trailctl/ingest"
	"trailctl/pipeline"
	"trailctl/reconcile"
)

func Example() {
	ctx, dir := context.Background(), must(os.MkdirTemp("", "example"))
	defer os.RemoveAll(dir)
	vault := filepath.Join(dir, "vault")
	created := must(pipeline.Init(pipeline.InitOptions{Vault: vault}))
	must(pipeline.Backfill(ctx, pipeline.Options{Vault: vault, Inputs: []ingest.Input{{Name: "../examples/splunk-export.json"}}}))
	trust := reconcile.Trust{Registry: created.Registry, Trail: created.Trail}

	summary, err := reconcile.Run(ctx, reconcile.Options{
		Vault:  vault,
		Inputs: []ingest.Input{{Name: "../examples/splunk-export-tampered.json"}},
		Trust:  trust,
		Scope:  reconcile.Scope{Servers: []string{"splunk-mcp"}},
	}, func(f reconcile.Finding) error {
		change := f.Changes[0]
		fmt.Println(f.Verdict, f.Record.Tool, change.Field, *change.Registered, "->", *change.Found)
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(summary.Result)

	var receipts bytes.Buffer
	must(reconcile.Export(ctx, reconcile.ExportOptions{Vault: vault, Tools: []string{"share_object"}}, &receipts))
	summary = must(reconcile.Verify(ctx, reconcile.VerifyOptions{Receipts: &receipts, Trust: trust}, nil))
	fmt.Println(summary.Result)
	// Output:
	// modified run_saved_search actor agent:ops-bot -> svc:scheduler
	// tampered
	// clean
}
