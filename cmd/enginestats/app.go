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

// An app holds the flags, output and reader that the commands share.
type app struct {
	stdout, stderr io.Writer
	flags          struct{ url, prefix, zone, day, format string }

	flagsRead bool // errors after this point quote no argument, and so no password
	reader    *stats.Reader
	format    format
	now       time.Time // the last instant of --day that has passed
	isPresent bool      // --day has not ended
}

func (a *app) addFlags(root *cobra.Command) {
	f := root.PersistentFlags()
	f.StringVar(&a.flags.url, "valkey", "", "Valkey's `URL` or host:port (default $VALKEY_URL)")
	f.StringVar(&a.flags.prefix, "prefix", store.DefaultLayout().Prefix, "the writers' key `prefix`")
	f.StringVar(&a.flags.zone, "timezone", "", "the time `zone` in which days end, such as Europe/Berlin or +05:30 (default the writers', or UTC)")
	f.StringVar(&a.flags.day, "day", "today", "the last `day` to read: YYYY-MM-DD, today, yesterday, or an RFC 3339 time")
	f.StringVar(&a.flags.format, "format", string(formatTable), "the output's `format`: table, json or csv")
}

// action returns a command's RunE, which reads the flags, connects, and then
// runs do.
func (a *app) action(do func(context.Context) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		opts, err := a.readFlags()
		if err != nil {
			return err
		}
		a.flagsRead = true
		if a.reader, err = stats.NewReader(opts...); err != nil {
			return err
		}
		defer a.reader.Close()
		if err := a.reader.Ping(cmd.Context()); err != nil {
			return err
		}
		now := time.Now().In(a.reader.Location())
		if a.now, err = parseDay(a.flags.day, now); err != nil {
			return fmt.Errorf("%w; today is %s in %s", err, now.Format(time.DateOnly), now.Location())
		}
		a.isPresent = a.now.Equal(now)
		return do(cmd.Context())
	}
}

// readFlags checks the flags before anything waits for Valkey.
func (a *app) readFlags() (opts []stats.Option, err error) {
	if a.format, err = parseFormat(a.flags.format); err != nil {
		return nil, err
	}
	if a.flags.zone != "" {
		zone, err := parseZone(a.flags.zone)
		if err != nil {
			return nil, err
		}
		opts = append(opts, stats.WithLocation(zone))
	}
	// The writers' zone is not known yet, but none is more than a day ahead.
	if _, err := parseDay(a.flags.day, time.Now().UTC().AddDate(0, 0, 1)); err != nil {
		return nil, err
	}
	url := a.valkeyURL()
	if strings.TrimSpace(url) == "" {
		return nil, errors.New("which Valkey? Pass --valkey valkey://HOST:PORT, or set VALKEY_URL")
	}
	return append(opts, stats.WithURL(url), stats.WithPrefix(a.flags.prefix)), nil
}

func (a *app) valkeyURL() string { return cmp.Or(a.flags.url, os.Getenv("VALKEY_URL")) }

// read returns the days that end with --day, and says which keys it skipped.
func (a *app) read(ctx context.Context, q stats.Query) ([]stats.Day, error) {
	q.Last = a.now
	result, err := a.reader.Read(ctx, q)
	a.sayProblems(result.Problems)
	if a.isPresent {
		a.now = time.Now().In(a.now.Location()) // so that nothing just read lies in the future
	}
	return result.Days, err
}

func (a *app) sayProblems(problems []stats.Problem) {
	const most = 5
	for _, p := range problems[:min(most, len(problems))] {
		a.say(p.String())
	}
	if more := len(problems) - most; more > 0 {
		a.say(fmt.Sprintf("skipped %d more keys", more))
	}
}
