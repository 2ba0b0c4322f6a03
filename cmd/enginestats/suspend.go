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
	"github.com/otelsearch/otelsearch/stats"
)

func (a *app) suspendCommand() *cobra.Command {
	var length time.Duration
	cmd := &cobra.Command{
		Use:   "suspend ENGINE...",
		Short: "Stop all calls to an engine on every replica, until it is resumed",
		Args:  engineNames,
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			const year = 365 * 24 * time.Hour
			if cmd.Flags().Changed("for") && (length <= 0 || length > year) {
				return fmt.Errorf("--for is %v; want a positive time of up to a year, or leave it out for no end", length)
			}
			return nil
		},
		RunE: a.action(func(ctx context.Context) error { return a.suspend(ctx, length) }),
	}
	cmd.Flags().DurationVar(&length, "for", 0, "end the suspension after this long, such as 90m")
	return cmd
}

func (a *app) suspend(ctx context.Context, length time.Duration) error {
	for _, name := range a.args {
		until, err := gatestore.New(a.conn, a.layout).Suspend(ctx, name, length)
		if err != nil {
			return fmt.Errorf("suspending %q: %w", name, err)
		}
		end := "it is resumed"
		if length > 0 {
			end = until.In(a.now.Location()).Format("Jan 2 15:04:05 MST")
		}
		fmt.Fprintf(a.stdout, "suspended %s until %s\n", printable.Text(name), end)
		// Only a warning: an engine may be suspended before its first call.
		if recent, err := a.reader.Read(ctx, stats.Query{Engines: []string{name}, Days: 2}); err == nil && len(recent.Days) == 0 {
			a.say(fmt.Sprintf("%q has no stats since yesterday; check the name and --prefix", name))
		}
	}
	return nil
}

func (a *app) resumeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "resume ENGINE...",
		Short: "End all that the gate does to an engine, as after mending its key",
		Args:  engineNames,
		RunE:  a.action(a.resume),
	}
}

func (a *app) resume(ctx context.Context) error {
	var notSuspended []string
	for _, name := range a.args {
		was, order, err := gatestore.New(a.conn, a.layout).Resume(ctx, name)
		waited := false
		if err == nil {
			waited, err = ledger.NewBook(a.conn, a.layout).ClearWait(ctx, name)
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

// engineNames accepts one or more names of engines.
func engineNames(cmd *cobra.Command, names []string) error {
	for _, name := range names {
		if err := schema.CheckName(name); err != nil {
			return fmt.Errorf("the engine's name %w", err)
		}
	}
	return cobra.MinimumNArgs(1)(cmd, names)
}
