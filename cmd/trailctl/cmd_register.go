package main

import (
	"fmt"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/urfave/cli/v2"

	"trailctl/internal/registry"
	"trailctl/register"
)

func init() { commands = append(commands, registerCommand()) }

func registerCommand() *cli.Command {
	return &cli.Command{
		Name:  "register",
		Usage: "send the registry what is still owed",
		Description: `Sends the checkpoints that are owed, in order, and then a document for each call,
to the registry that the vault was made for. It can be stopped and run again at any time.
A remote registry needs the API key in LEMMA_API_KEY.

Example:
  trailctl register --vault vault --rate 100 --max-time 8h

Exit codes: 0 nothing is pending; 1 the vault was rolled back, forked or edited;
2 could not run, or the API key was refused; 3 something is pending or was rejected.`,
		Flags: append([]cli.Flag{
			vaultFlag(),
			&cli.BoolFlag{Name: "retry-rejected", DisableDefaultText: true, Usage: "send again the calls that the registry refused"},
			&cli.BoolFlag{Name: "json", DisableDefaultText: true, Usage: "print the result as JSON"},
		}, uploadFlags()...),
		Action: runRegister,
	}
}

func runRegister(c *cli.Context) error {
	if c.String("vault") == "" || c.Args().Present() {
		return fmt.Errorf("name the vault with --vault, and no files; see %s --help", c.Command.HelpName)
	}
	var bar progress
	options := uploadOptions(c, &bar)
	options.RetryRejected = c.Bool("retry-rejected")
	result, err := register.Run(c.Context, options)
	bar.clear()
	if result.Registry == "" { // the vault could not be opened
		return err
	}
	sayUpload(result)
	if err != nil {
		result.Reasons = append(result.Reasons, err.Error())
	} else {
		for _, reason := range result.Reasons {
			sayf("not finished: %s", reason)
		}
	}
	if c.Bool("json") {
		if err := json.MarshalEncode(jsontext.NewEncoder(os.Stdout, jsontext.AllowInvalidUTF8(true)), result); err != nil {
			return err
		}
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
		&cli.DurationFlag{Name: "max-time", Value: register.DefaultMaxTime, DefaultText: "1h",
			Usage: "stop sending after `DURATION`, and leave the rest pending",
			Action: func(_ *cli.Context, d time.Duration) error {
				if d <= 0 {
					return fmt.Errorf("--max-time %s leaves no time; give a duration such as 30m or 8h", d)
				}
				return nil
			}},
	}
}

func uploadOptions(c *cli.Context, bar *progress) register.Options {
	rate, maxTime := c.Float64("rate"), c.Duration("max-time")
	return register.Options{
		Vault: c.String("vault"), APIKey: os.Getenv(apiKeyVariable), Rate: rate, MaxTime: maxTime,
		Plan: func(documents int64, estimate time.Duration) {
			bar.clear()
			plan := fmt.Sprintf("sending %s at %v a second: about %s", countOf(documents, "document"), rate, max(estimate.Round(time.Second), time.Second))
			if estimate > maxTime {
				plan += fmt.Sprintf(", of which this run does %s (--max-time)", maxTime)
			}
			sayf("%s", plan)
		},
		Progress: func(done, total int64) { bar.calls("registering", done, total) },
	}
}

// sayUpload says what was registered and what is owed. The Reasons are left to the caller.
func sayUpload(r register.Result) {
	sayf("registered %s and %s with %s", countOf(int64(r.Checkpoints), "checkpoint"), countOf(r.Calls, "call"), r.Registry)
	if r.PendingCheckpoints > 0 || r.PendingCalls > 0 {
		sayf("pending: %s and %s", countOf(int64(r.PendingCheckpoints), "checkpoint"), countOf(r.PendingCalls, "call"))
	}
	for _, rejection := range r.Rejections {
		sayf("rejected: %s, such as %s: %s", countOf(rejection.Calls, "call"), rejection.DocHash, rejection.Reason)
	}
	if r.Rejected > 0 {
		sayf("to send the rejected calls again, run trailctl register --retry-rejected")
	}
	if r.Rehearsal {
		sayf("the registry is a local file, so this is a rehearsal and no independent evidence")
	}
}

func countOf(n int64, noun string) string {
	return humanize.Comma(n) + " " + english.PluralWord(int(n), noun, "")
}
