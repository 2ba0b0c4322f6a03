package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/valkeyconn"
	"github.com/otelsearch/otelsearch/stats"
)

// An app holds the flags, output and connections that the commands share.
type app struct {
	stdout, stderr io.Writer
	flags          struct{ url, zone, day, format string }
	layout         store.Layout // has only --prefix

	args      []string
	flagsRead bool // errors after this point quote no argument, and so no password
	format    format
	now       time.Time // the last instant of --day that has passed
	isPresent bool      // --day has not ended

	reader *stats.Reader
	conn   *valkeyconn.Conn // for writing, which a reader never does; it connects on first use
}

func (a *app) addFlags(root *cobra.Command) {
	f := root.PersistentFlags()
	f.StringVar(&a.flags.url, "valkey", "", "Valkey's `URL` or host:port (default $VALKEY_URL)")
	f.StringVar(&a.layout.Prefix, "prefix", store.DefaultLayout().Prefix, "the writers' key `prefix`")
	f.StringVar(&a.flags.zone, "timezone", "", "the time `zone` in which days end, such as Europe/Berlin or +05:30 (default the writers', or UTC)")
	f.StringVar(&a.flags.day, "day", "today", "the last `day` to read: YYYY-MM-DD, today, yesterday, or an RFC 3339 time")
	f.StringVar(&a.flags.format, "format", string(formatTable), "the output's `format`: table, json or csv")
}

// addSelection gives cmd the flags --engine and --days, and returns the query that they will set.
func addSelection(cmd *cobra.Command, defaultDays string, mostDays int) *stats.Query {
	q := new(stats.Query)
	cmd.Flags().StringArrayVar(&q.Engines, "engine", nil, "show only the engine with this `name`; may be repeated")
	days := cmd.Flags().String("days", defaultDays, "show `N` days, ending with --day")
	cmd.Args = func(_ *cobra.Command, args []string) (err error) {
		switch q.Days, err = strconv.Atoi(strings.TrimSuffix(strings.TrimSpace(*days), "d")); {
		case len(args) > 0:
			return fmt.Errorf("%s takes no arguments; use --engine NAME, --days N or --valkey URL", cmd.Name())
		case err != nil || q.Days < 1 || q.Days > mostDays:
			return fmt.Errorf("--days %q is not a number from 1 to %d", *days, mostDays)
		case slices.Contains(q.Engines, ""):
			return errors.New("--engine's name is empty")
		}
		return nil
	}
	return q
}

// action returns a command's RunE, which reads the flags, connects, and then
// runs do.
func (a *app) action(do func(context.Context) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		opts, err := a.readFlags()
		if err != nil {
			return err
		}
		a.args, a.flagsRead = args, true
		if a.reader, err = stats.NewReader(opts...); err != nil {
			return err
		}
		defer a.reader.Close()
		if a.conn, err = valkeyconn.Open(a.flags.url); err != nil {
			return err
		}
		defer a.conn.Close()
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
	if a.flags.url = cmp.Or(a.flags.url, os.Getenv("VALKEY_URL")); strings.TrimSpace(a.flags.url) == "" {
		return nil, errors.New("which Valkey? Pass --valkey valkey://HOST:PORT, or set VALKEY_URL")
	}
	return append(opts, stats.WithURL(a.flags.url), stats.WithPrefix(a.layout.Prefix)), nil
}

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
