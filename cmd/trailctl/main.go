// Trailctl commits to MCP tool-call logs, registers the commitments, and after
// an incident shows which calls were changed, deleted or inserted.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"trailctl/commit/poseidon"
	"trailctl/internal/version"
	"trailctl/seal"
)

// ballast raises the heap's floor, so that a small job is not collected as often as
// paceCollector would have it. It is never touched, and so takes no real memory.
var ballast []byte

// paceCollector lets the heap grow by 40% between collections. Of memory with no pointers,
// such as a large vault's index, only the first 100 MiB counts: it costs a collection
// almost nothing, and so needs no headroom. It runs again after each collection.
func paceCollector() {
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(heap)
	live, costly := max(1, heap[0].Value.Uint64()), heap[1].Value.Uint64()+100<<20
	debug.SetGCPercent(int(max(1, 40*min(live, costly)/live)))
	runtime.AddCleanup(new(*byte), func(struct{}) { paceCollector() }, struct{}{})
}

func main() {
	if os.Getenv("GOGC") == "" {
		ballast = make([]byte, 40<<20)
		paceCollector()
	}
	defer runtime.KeepAlive(ballast)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a closed pipe must not stop the work, or hide its exit code
	context.AfterFunc(ctx, stop)                            // a second signal kills at once
	app := newApp()
	args, err := flagsFirst(app, os.Args)
	if err == nil {
		err = app.RunContext(ctx, args)
	}
	os.Exit(exitCode(err))
}

func newApp() *cli.App {
	app := &cli.App{
		Name:                      "trailctl",
		Usage:                     "tamper evidence for MCP tool-call logs",
		Version:                   buildInfo(),
		EnableBashCompletion:      true,
		DisableSliceFlagSeparator: true,
		ExitErrHandler:            func(*cli.Context, error) {},
		Action:                    unknownCommand,
		OnUsageError:              usageError,
		Commands: []*cli.Command{
			initCommand(), keygenCommand(), ingestCommand(), backfillCommand(), registerCommand(), statusCommand(),
			reconcileCommand(), searchCommand(), recoverCommand(), exportCommand(), verifyCommand(), restoreCommand(),
			explainCommand(), eraseCommand(), pruneCommand(), rekeyCommand(), applyCommand(),
			recordCommand(), registryCommand(), commitCommand(), benchCommand(), completionCommand(),
		},
	}
	quietUsage(app.Commands)
	groupFlags(app.Commands)
	return app
}

// buildInfo gives the version, the platform, and which Poseidon and ECDH code is in use.
func buildInfo() string {
	ecdh := "constant-time ECDH"
	if !seal.ConstantTime {
		ecdh = "ECDH not constant-time"
	}
	return fmt.Sprintf("%s (%s, %s/%s, Poseidon kernel %s, %s)", version.String(), runtime.Version(), runtime.GOOS, runtime.GOARCH, poseidon.Kernel(), ecdh)
}

func unknownCommand(c *cli.Context) error {
	if !c.Args().Present() {
		cli.HelpPrinter(os.Stderr, cli.AppHelpTemplate, c.App)
		return exit(exitFailed)
	}
	name := c.Args().First()
	return fmt.Errorf("unknown command %q. %s Run trailctl --help for the list", name, cli.SuggestCommand(c.App.Commands, name))
}

// quietUsage keeps help text off standard output, where data goes, after a bad flag.
func quietUsage(commands []*cli.Command) {
	for _, command := range commands {
		command.OnUsageError = usageError
		command.HideHelpCommand = true
		quietUsage(command.Subcommands)
	}
}

func usageError(c *cli.Context, err error, _ bool) error {
	if name, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -"); unknown {
		return fmt.Errorf("unknown flag --%s. Did you mean %s? See %s --help", name, cli.SuggestFlag(c.Command.Flags, name, false), c.Command.HelpName)
	}
	return fmt.Errorf("%w; see %s --help", err, c.Command.HelpName)
}
