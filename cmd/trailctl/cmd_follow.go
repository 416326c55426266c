package main

import (
	"cmp"
	"errors"
	"net"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"trailctl/internal/listen"
	"trailctl/internal/metrics"
	"trailctl/pipeline"
)

func followFlags() []cli.Flag {
	return []cli.Flag{
		switchFlag("follow", "stay running, and protect the logs as they grow"),
		&cli.StringFlag{Name: "every", Value: pipeline.DefaultEvery.String(), Usage: "with --follow, look for new lines every `DURATION`"},
		&cli.StringFlag{Name: "listen", Usage: "with --follow, serve /metrics and /healthz at `ADDR`; a port alone means loopback"},
	}
}

func runFollow(p *parser, backfill pipeline.Options, initOpts pipeline.InitOptions) error {
	opts := pipeline.FollowOptions{
		Options: backfill, Paths: p.Args().Slice(), Every: parse(p, "every", parseDuration), Ran: sayChanged,
		Say: func(sentence string) { sayf("%s %s", time.Now().UTC().Format(time.RFC3339), sentence) },
	}
	// A followed folder may hold this command's own messages, or the issuer's key. Neither is a log.
	for _, stream := range []*os.File{os.Stdout, os.Stderr} {
		if info, err := stream.Stat(); err == nil {
			opts.Leave = append(opts.Leave, info)
		}
	}
	if info, err := os.Stat(p.String("issuer-key")); err == nil {
		opts.Leave = append(opts.Leave, info)
	}
	address := p.text("listen")
	var err error
	opts.Reading, err = readingOptions(p.Context)
	if err := cmp.Or(p.err, err, opts.Validate()); err != nil {
		return err
	}
	var listener net.Listener
	if address != "" {
		if listener, err = listen.On(address); err != nil {
			return err
		}
		defer listener.Close()
	}
	if err := initIfAsked(p.Context, initOpts); err != nil {
		return err
	}
	follower, err := pipeline.NewFollower(p.Context.Context, opts)
	if err != nil {
		return err
	}
	defer follower.Close()
	start := follower.Health()
	sayf("Following for trail %s, every %s.", start.Trail, opts.Every)
	if start.Rehearsal {
		sayf("Its registry is a local file, so this is a rehearsal and not independent evidence.")
	}
	if listener != nil {
		sayf("Serving /metrics and /healthz at http://%s", listener.Addr())
		go metrics.Serve(listener, follower.Health)
	}
	health, err := follower.Run(p.Context.Context)
	sayFollowed(health)
	if p.Bool("json") {
		err = errors.Join(err, printJSON(health))
	}
	switch {
	case err != nil:
		return err
	case health.SecondVersions > 0:
		return exit(exitTampered)
	case !health.IsDone():
		return exit(exitPartial)
	}
	return nil
}

func sayFollowed(h pipeline.Health) {
	sayf("Stopped. Stored %s and %s in %s.", countOf(h.Added, "call"), countOf(h.Others, "other event"), countOf(h.Runs, "run"))
	if h.Unprotected > 0 || h.PendingCalls > 0 || h.PendingReplica > 0 {
		sayf("Not finished: %s and %s to register, %s to replicate, and %s that cannot be read. The next start takes that up.",
			countOf(h.PendingCheckpoints, "checkpoint"), countOf(h.PendingCalls, "call"), countOf(h.PendingReplica, "run"), countOf(h.FailingLogs, "log"))
	}
	if h.Doubts > 0 {
		sayf("The logs were incomplete %s; see above.", countOf(h.Doubts, "time"))
	}
}
