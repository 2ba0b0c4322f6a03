package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/stats"
)

// An app is what the commands share.
type app struct {
	stdout, stderr io.Writer
	flags          struct{ url, prefix, zone, day, format string }

	flagsRead bool // no later error repeats an argument
	reader    *stats.Reader
	format    format
	now       time.Time // the last instant of --day that has passed
}

func (a *app) addFlags(root *cobra.Command) {
	f := root.PersistentFlags()
	f.StringVar(&a.flags.url, "valkey", "", "Valkey's `URL` or host:port (default $VALKEY_URL)")
	f.StringVar(&a.flags.prefix, "prefix", store.DefaultLayout().Prefix, "the writers' key `prefix`")
	f.StringVar(&a.flags.zone, "timezone", "UTC", "the writers' time `zone`, such as Europe/Berlin")
	f.StringVar(&a.flags.day, "day", "today", "the last `day` to read: YYYY-MM-DD, today or yesterday")
	f.StringVar(&a.flags.format, "format", string(formatTable), "the output's `format`: table, json or csv")
}

// action returns a command's RunE, which reads the flags and then runs do.
func (a *app) action(do func(context.Context) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) (err error) {
		if a.format, err = parseFormat(a.flags.format); err != nil {
			return err
		}
		zone, err := parseZone(a.flags.zone)
		if err != nil {
			return err
		}
		if a.now, err = parseDay(a.flags.day, time.Now().In(zone)); err != nil {
			return err
		}
		url := cmp.Or(a.flags.url, os.Getenv("VALKEY_URL"))
		if strings.TrimSpace(url) == "" {
			return errors.New("which Valkey? Pass --valkey valkey://HOST:PORT, or set VALKEY_URL")
		}
		a.flagsRead = true
		if a.reader, err = stats.NewReader(stats.WithURL(url), stats.WithPrefix(a.flags.prefix), stats.WithLocation(zone)); err != nil {
			return err
		}
		defer a.reader.Close()
		return do(cmd.Context())
	}
}

func parseZone(name string) (*time.Location, error) {
	switch name = strings.TrimSpace(name); strings.ToLower(name) {
	case "utc":
		return time.UTC, nil
	case "local":
		return time.Local, nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, fmt.Errorf("--timezone %q is unknown; want UTC, Local, or a name such as Europe/Berlin", name)
	}
	return zone, nil
}

// parseDay returns the last instant of a day, or now if the day has not ended.
func parseDay(text string, now time.Time) (time.Time, error) {
	days := store.Layout{Location: now.Location()}
	text = strings.ToLower(strings.TrimSpace(text))
	switch text {
	case "today":
		return now, nil
	case "yesterday":
		return days.Day(now).Add(-1), nil
	}
	// Noon exists in every zone, and midnight does not.
	noon, err := time.ParseInLocation("2006-1-2 15", strings.ReplaceAll(text, "/", "-")+" 12", now.Location())
	switch {
	case err != nil:
		return now, fmt.Errorf("--day %q is not a date; want YYYY-MM-DD, today or yesterday", text)
	case days.Day(noon).After(now):
		return now, fmt.Errorf("--day %s is in the future; today is %s in %s", text, now.Format(time.DateOnly), now.Location())
	case days.NextDay(noon).After(now):
		return now, nil
	default:
		return days.NextDay(noon).Add(-1), nil
	}
}

// read returns the days that end with --day, and says which keys it skipped.
func (a *app) read(ctx context.Context, q stats.Query) ([]stats.Day, error) {
	q.Last = a.now
	result, err := a.reader.Read(ctx, q)
	const most = 5
	for _, p := range result.Problems[:min(most, len(result.Problems))] {
		a.say(p.String())
	}
	if more := len(result.Problems) - most; more > 0 {
		a.say(fmt.Sprintf("skipped %d more keys", more))
	}
	return result.Days, err
}
