package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/otelsearch/otelsearch/internal/gatestore"
	"github.com/otelsearch/otelsearch/internal/printable"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/valkeyconn"
)

func (a *app) resumeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "resume ENGINE...",
		Short: "End an engine's suspension on every replica, as after mending its key",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, engines []string) error {
			return a.action(func(ctx context.Context) error { return a.resume(ctx, engines) })(cmd, engines)
		},
	}
}

// resume has a connection of its own, since a stats.Reader never writes.
func (a *app) resume(ctx context.Context, engines []string) error {
	conn, err := valkeyconn.Open(a.valkeyURL())
	if err != nil {
		return err
	}
	defer conn.Close()
	gates := gatestore.New(conn, store.Layout{Prefix: a.flags.prefix})
	var notSuspended []string
	for _, name := range engines {
		switch was, err := gates.Resume(ctx, name); {
		case errors.Is(err, gatestore.ErrNotSuspended):
			notSuspended = append(notSuspended, name)
		case err != nil:
			return fmt.Errorf("resuming %q: %w", name, err)
		default:
			fmt.Fprintf(a.stdout, "resumed %s, which was suspended (%s)\n", printable.Text(name), was.Why())
		}
	}
	if notSuspended != nil {
		return fmt.Errorf("not suspended: %s; \"enginestats gate\" lists the engines that are", list(notSuspended))
	}
	return nil
}
