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

func runFollow(p *parser, backfill pipeline.Options, making pipeline.InitOptions) error {
	opts := pipeline.FollowOptions{
		Options: backfill, Paths: p.Args().Slice(), Every: parse(p, "every", parseDuration), Ran: sayChanged,
		Say: func(sentence string) { sayf("%s %s", time.Now().UTC().Format(time.RFC3339), sentence) },
	}
	// Its own messages may go to a file in a folder that it follows, and a key may lie there.
	for _, path := range []string{"/dev/stdout", "/dev/stderr", p.String("issuer-key")} {
		if info, err := os.Stat(path); err == nil {
			opts.Leave = append(opts.Leave, info)
		}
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
	if err := initIfAsked(p.Context, making); err != nil {
		return err
	}
	follower, err := pipeline.NewFollower(p.Context.Context, opts)
	if err != nil {
		return err
	}
	defer follower.Close()
	if sayf("Following for trail %s, every %s.", follower.Health().Trail, opts.Every); listener != nil {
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
	if !h.IsDone() {
		sayf("Not finished: %s and %s are not registered, %s not replicated, and %s failing. See the messages above.",
			countOf(int64(h.PendingCheckpoints), "checkpoint"), countOf(h.PendingCalls, "call"), countOf(int64(h.PendingReplica), "run"),
			countOf(int64(h.FailingLogs), "log"))
	}
}
