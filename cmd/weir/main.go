// Weir solves sparse linear systems and eigenproblems, replays allocation logs, stresses allocators
// and lists devices. Run "weir help" for its commands.
//
// It exits with 0 on success, 1 when a job ran and failed, and 2 on bad input or
// usage.
package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/weir/weir/comm/mpi"
	"github.com/weir/weir/internal/text/cite"
)

// commands make the subcommands.
var commands = []func(*console) *cobra.Command{
	solveCommand,
	eigenCommand,
	replayCommand,
	stressCommand,
	devicesCommand,
}

func main() { mpi.Exit(run(os.Args[1:], os.Stdout, os.Stderr)) }

// run returns the exit code. A first interrupt cancels the job, which then
// closes everything and reports; a second ends the process.
func run(args []string, stdout, stderr io.Writer) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	return runContext(ctx, args, stdout, stderr)
}

func runContext(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	c := &console{stdout: stdout, stderr: stderr}
	root := &cobra.Command{
		Use:   "weir",
		Short: "Stream-ordered GPU memory, and a multigrid solver that runs on it",
		Long: `Weir solves sparse linear systems by algebraic multigrid, on a GPU or the CPU,
and tests memory allocators on a simulated GPU.

It exits with 0 on success, 1 when a job ran and failed, and 2 on bad input.`,
		Example: `  weir solve --problem poisson3d:50
  weir solve matrix.mtx --rhs b.mtx --out x.mtx
  weir replay run.csv --memory "pool(max=8GiB)"`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(flagError)
	for _, command := range commands {
		root.AddCommand(command(c))
	}
	root.SetOut(stdout)
	root.SetErr(stderr)
	refuseUnknownTopics(root)
	root.SetArgs(append([]string{}, args...)) // nil would mean os.Args

	err := root.ExecuteContext(ctx)
	err = cmp.Or(err, c.helpErr, asFailure(c.err))
	if err == nil {
		return 0
	}
	c.say(err.Error())
	if failed(err) {
		return 1
	}
	return 2
}

// refuseUnknownTopics makes errors of "weir help nope" and "weir completion nope",
// for which cobra would print some help and succeed.
func refuseUnknownTopics(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Args = func(_ *cobra.Command, topic []string) error {
				if _, rest, err := root.Find(topic); err != nil || len(rest) > 0 {
					return fmt.Errorf(`there is no help on %s; "weir help" lists the commands`, cite.Quote(strings.Join(topic, " ")))
				}
				return nil
			}
		case "completion": // cobra checks the arguments only of a command that can run
			cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		}
	}
}

func flagError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w; see %q", err, cmd.CommandPath()+" --help")
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
