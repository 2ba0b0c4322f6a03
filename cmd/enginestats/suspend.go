package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/otelsearch/otelsearch/internal/gatestore"
	"github.com/otelsearch/otelsearch/internal/ledger"
	"github.com/otelsearch/otelsearch/internal/printable"
	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/valkeyconn"
	"github.com/otelsearch/otelsearch/stats"
)

func (a *app) suspendCommand() *cobra.Command {
	var length time.Duration
	cmd := a.orderCommand("suspend ENGINE...", "Stop all calls to an engine on every replica, until it is resumed",
		func(ctx context.Context, conn *valkeyconn.Conn, layout store.Layout, engines []string) error {
			for _, name := range engines {
				until, err := gatestore.New(conn, layout).Suspend(ctx, name, length)
				if err != nil {
					return fmt.Errorf("suspending %q: %w", name, err)
				}
				end := "it is resumed"
				if length > 0 {
					end = until.In(a.reader.Location()).Format("Jan 2 15:04:05 MST")
				}
				fmt.Fprintf(a.stdout, "suspended %s until %s\n", printable.Text(name), end)
			}
			return nil
		})
	cmd.Flags().DurationVar(&length, "for", 0, "end the suspension after this long, such as 90m")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		const year = 365 * 24 * time.Hour
		if cmd.Flags().Changed("for") && (length <= 0 || length > year) {
			return fmt.Errorf("--for is %v; want a positive time of up to a year, or leave it out for no end", length)
		}
		return nil
	}
	return cmd
}

func (a *app) resumeCommand() *cobra.Command {
	return a.orderCommand("resume ENGINE...", "End all that the gate does to an engine, as after mending its key", a.resume)
}

func (a *app) resume(ctx context.Context, conn *valkeyconn.Conn, layout store.Layout, engines []string) error {
	var notSuspended []string
	for _, name := range engines {
		was, order, err := gatestore.New(conn, layout).Resume(ctx, name)
		waited := false
		if err == nil {
			waited, err = ledger.NewBook(conn, layout).ClearWait(ctx, name)
		}
		switch t, suspended := was.Suspension(order.At); {
		case err != nil:
			return fmt.Errorf("resuming %q: %w", name, err)
		case suspended || order.At.Before(was.Order.Until):
			s := stats.Suspension{Operator: order.At.Before(was.Order.Until), Status: t.Status, Reason: t.Reason}
			fmt.Fprintf(a.stdout, "resumed %s, which was suspended (%s)\n", printable.Text(name), s.Why())
		case waited || was.Refuses(order.At):
			fmt.Fprintf(a.stdout, "resumed %s, some of whose calls were refused\n", printable.Text(name))
		default:
			notSuspended = append(notSuspended, name)
		}
	}
	if notSuspended != nil {
		return fmt.Errorf("not suspended: %s; \"enginestats gate\" lists the engines that are", list(notSuspended))
	}
	return nil
}

// orderCommand returns a command that gives the replicas an order about each named
// engine. It has a connection of its own, since a stats.Reader never writes.
func (a *app) orderCommand(use, short string, give func(context.Context, *valkeyconn.Conn, store.Layout, []string) error) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, engines []string) error {
			for _, name := range engines {
				if err := schema.CheckName(name); err != nil {
					return fmt.Errorf("the engine's name %w", err)
				}
			}
			return a.action(func(ctx context.Context) error {
				conn, err := valkeyconn.Open(a.valkeyURL())
				if err != nil {
					return err
				}
				defer conn.Close()
				return give(ctx, conn, store.Layout{Prefix: a.flags.prefix}, engines)
			})(cmd, engines)
		},
	}
}
