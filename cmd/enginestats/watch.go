package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/otelsearch/otelsearch/internal/printable"
	"github.com/otelsearch/otelsearch/internal/webhook"
	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/watch"
)

func (a *app) watchCommand() *cobra.Command {
	var hook string
	var interval time.Duration
	cmd := &cobra.Command{
		Use:   "watch",
		Short: "Print each change as it happens: degraded, recovered, quota low, stats stopped",
		Long: "Print each change as it happens: degraded, recovered, quota low, stats stopped.\n\n" +
			"With --format json, each is one line of JSON. It runs until it is interrupted.",
		Args: cobra.NoArgs,
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			if interval <= 0 {
				return fmt.Errorf("--interval %v is not positive", interval)
			}
			if f, _ := parseFormat(a.flags.format); f == formatCSV {
				return errors.New("watch has no CSV; want --format text or json")
			}
			// An empty flag is usually an unset variable, and nobody would be told.
			if hook = cmp.Or(hook, os.Getenv("ENGINESTATS_WEBHOOK")); hook != "" || cmd.Flags().Changed("webhook") {
				if err := webhook.Check(hook); err != nil {
					return err
				}
			}
			return onlyThePresent(cmd)
		},
		RunE: a.action(func(ctx context.Context) error {
			return a.watch(ctx, watch.WithWebhook(hook), watch.WithInterval(interval))
		}),
	}
	cmd.Flags().StringVar(&hook, "webhook", "", "also post each change to this Slack or Mattermost `URL` (default $ENGINESTATS_WEBHOOK)")
	cmd.Flags().DurationVar(&interval, "interval", 5*time.Second, "read the stats every `duration`")
	return cmd
}

func onlyThePresent(cmd *cobra.Command) error {
	if cmd.Flags().Changed("day") {
		return fmt.Errorf("%s always shows the present; use --day with show, check, incidents or weights", cmd.Name())
	}
	return nil
}

func (a *app) watch(ctx context.Context, opts ...watch.Option) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	changes := make(chan watch.Change)
	w := watch.New(a.reader, append(opts, watch.WithLogger(slog.New(slog.NewTextHandler(a.stderr, nil))), watch.OnChange(func(c watch.Change) {
		select {
		case changes <- c:
		case <-ctx.Done():
		}
	}))...)
	defer w.Close()

	first, err := w.Wait(ctx)
	if err != nil {
		return err
	}
	if first.Err != nil {
		return first.Err
	}
	a.sayProblems(first.Problems)
	if len(first.Reports) == 0 {
		a.say(a.whyNothing(ctx, nil, quality.HistoryDays).Error())
	}
	a.say("watching " + printable.Plural(len(first.Reports), "engine") + ", and any that appear")
	for {
		select {
		case c := <-changes:
			if err := a.writeChange(c); err != nil {
				return err
			}
		case <-ctx.Done():
			return nil
		}
	}
}

func (a *app) writeChange(c watch.Change) error {
	if a.format != formatJSON {
		_, err := fmt.Fprintln(a.stdout, c.Time.Format(time.RFC3339), c)
		return err
	}
	c.Engine = jsonName(c.Engine)
	line, err := json.Marshal(c)
	if err == nil {
		_, err = fmt.Fprintf(a.stdout, "%s\n", escapeInvisible(line))
	}
	return err
}
