// Command enginestats shows the stats that otelsearch keeps in Valkey, checks
// and watches engines for degradation, and serves the dashboard. See docs/cli.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	_ "time/tzdata" // --timezone works in a bare container

	"github.com/spf13/cobra"
)

const (
	exitDegraded = 1
	exitFailed   = 2
)

var errDegraded = errors.New("an engine is degraded")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

// version is the module's, which the go command takes from the tag or the commit.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	a := &app{stdout: stdout, stderr: stderr}
	root := &cobra.Command{
		Use:           "enginestats",
		Short:         "Read search engines' stats from Valkey, and check their health",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	a.addFlags(root)
	root.AddCommand(a.showCommand(), a.checkCommand(), a.incidentsCommand(), a.watchCommand(), a.weightsCommand(), a.gateCommand(), a.suspendCommand(), a.resumeCommand(), a.serveCommand())
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)

	switch err := root.ExecuteContext(ctx); {
	case err == nil:
		return 0
	case errors.Is(err, errDegraded):
		return exitDegraded
	default:
		a.say(a.explain(err))
		return exitFailed
	}
}
