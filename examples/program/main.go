// Program backfills one log and reconciles another, through trailctl's Go API.
//
//	go run . VAULT ../splunk-export.json ../splunk-export-tampered.json
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"trailctl/ingest"
	"trailctl/pipeline"
	"trailctl/reconcile"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: program VAULT LOG SUSPECT-LOG")
	}
	if err := run(context.Background(), os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, vault, honest, suspect string) error {
	created, err := pipeline.Init(pipeline.InitOptions{Vault: vault})
	if err != nil {
		return err
	}
	if _, err := pipeline.Backfill(ctx, pipeline.Options{Vault: vault, Inputs: []ingest.Input{{Name: honest}}}); err != nil {
		return err
	}
	summary, err := reconcile.Run(ctx, reconcile.Options{
		Vault:  vault,
		Inputs: []ingest.Input{{Name: suspect}},
		Trust:  reconcile.Trust{Registry: created.Registry, Trail: created.Trail},
	}, func(f reconcile.Finding) error {
		_, err := fmt.Printf("%s %s %q\n", f.Verdict, f.Record.Time, f.Record.Tool)
		return err
	})
	if err != nil {
		return err
	}
	fmt.Printf("%s: %d of %d intact\n", summary.Result, summary.Totals.Intact, summary.Totals.Sum())
	return nil
}
