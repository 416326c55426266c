package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"trailctl/internal/registry"
	"trailctl/pipeline"
	"trailctl/register"
)

func registerCommand() *cli.Command {
	return &cli.Command{
		Name:  "register",
		Usage: "send the registry and the replica what is still owed",
		Description: `Sends the checkpoints that are owed, in order, and then a document for each call,
to the registry that the vault was made for. It can be stopped and run again at any time.
The replica gets the runs that it lacks. A remote registry needs the API key in LEMMA_API_KEY.

Example:
  trailctl register --vault vault --rate 100 --max-time 8h

Exit codes: 0 nothing is pending; 1 the vault was rolled back, forked or edited;
2 could not run, or the API key was refused; 3 something is pending or was rejected.`,
		Flags: append([]cli.Flag{
			vaultFlag(),
			switchFlag("retry-rejected", "send again the calls that the registry refused"),
			jsonFlag(),
		}, uploadFlags()...),
		Action: runRegister,
	}
}

func runRegister(c *cli.Context) error {
	p := &parser{Context: c}
	p.vault()
	if err := p.finishWithoutArguments(); err != nil {
		return err
	}
	var bar progress
	options := uploadOptions(c, &bar)
	options.RetryRejected = c.Bool("retry-rejected")
	result, err := pipeline.Send(c.Context, options)
	bar.clear()
	if result.Upload.Registry == "" { // the vault could not be opened
		return err
	}
	sayUpload(result.Upload)
	sayReplicated(result.Replica)
	if err != nil {
		result.Reasons = append(result.Reasons, err.Error())
	}
	if c.Bool("json") {
		err = errors.Join(err, printJSON(result))
	}
	if err == nil && len(result.Reasons) > 0 {
		return exit(exitPartial)
	}
	return err
}

func uploadFlags() []cli.Flag {
	return []cli.Flag{
		&cli.Float64Flag{Name: "rate", Value: register.DefaultRate,
			Usage:  "send a remote registry at most `N` requests a second, retries included",
			Action: func(_ *cli.Context, rate float64) error { return registry.CheckRate(rate) }},
		&cli.StringFlag{Name: "max-time", Value: "1h", Usage: "stop sending after `DURATION`, and leave the rest pending",
			Action: func(c *cli.Context, _ string) error {
				p := &parser{Context: c}
				parse(p, "max-time", parseDuration)
				return p.err
			}},
	}
}

func uploadOptions(c *cli.Context, bar *progress) register.Options {
	rate := c.Float64("rate")
	maxTime, _ := parseDuration(c.String("max-time")) // the flag has checked it
	return register.Options{
		Vault: c.String("vault"), APIKey: apiKey(), Rate: rate, MaxTime: maxTime,
		Plan: func(documents int64, estimate time.Duration) {
			bar.clear()
			plan := fmt.Sprintf("Sending %s at %v a second: about %s", countOf(documents, "document"), rate, max(estimate.Round(time.Second), time.Second))
			if estimate > maxTime {
				plan += fmt.Sprintf(", of which this run does %s (--max-time)", c.String("max-time"))
			}
			sayf("%s.", plan)
		},
		Progress: func(done, total int64) { bar.calls("registering", done, total) },
	}
}

// sayUpload says what was registered and what is owed.
func sayUpload(r register.Result) {
	sayf("Registered %s and %s with %s.", countOf(r.Checkpoints, "checkpoint"), countOf(r.Calls, "call"), r.Registry)
	if r.Rehearsal {
		sayf("That registry is a local file, so this is a rehearsal and not independent evidence.")
	}
	if r.PendingCheckpoints > 0 || r.PendingCalls > 0 {
		sayf("Still owed: %s and %s pending.", countOf(r.PendingCheckpoints, "checkpoint"), countOf(r.PendingCalls, "call"))
	}
	for _, rejection := range r.Rejections {
		sayf("Rejected: %s, such as %s: %s", countOf(rejection.Calls, "call"), rejection.DocHash, rejection.Reason)
	}
	if r.Rejected > 0 {
		sayf("To send the rejected calls again, run trailctl register --retry-rejected.")
	}
	for _, reason := range r.Reasons {
		sayf("Not finished: %s", reason)
	}
}
