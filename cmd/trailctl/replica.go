package main

import (
	"time"

	"github.com/urfave/cli/v2"

	"trailctl/pipeline"
)

func replicaFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "replica", Usage: "copy every run, from now on, to `s3://BUCKET/PREFIX|DIR`", TakesFile: true},
		&cli.StringFlag{Name: "lock", Usage: "have S3 lock each object of the replica for `DURATION`, which nobody can undo"},
	}
}

func sayReplicated(r pipeline.Replicated) {
	if r.Address == "" {
		return
	}
	sayf("Copied %s to %s.", countOf(r.Copied, "run"), r.Address)
	if r.Pending > 0 {
		sayf("Still owed to the replica: %s pending.", countOf(r.Pending, "run"))
	}
	if !r.RetainedUntil.IsZero() {
		sayf("The replica's lock keeps erased data until %s. The first backfill after that removes it.", r.RetainedUntil.Format(time.RFC3339))
	}
	if r.Reason != "" {
		sayf("Not finished: %s", r.Reason)
	}
}
