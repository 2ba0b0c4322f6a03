package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/otelsearch/otelsearch/internal/printable"
)

var (
	lineBreak = regexp.MustCompile(`\s*\n\s*`)

	// password matches the password in a URL that was typed in the wrong place.
	password = regexp.MustCompile(`(?s)(:)\S.*(@)|(password=).*`)

	// webURL matches a URL that may be a webhook's, which is a secret as a whole.
	webURL = regexp.MustCompile(`(?i)\b(?:https?://|hooks\.)[^\s"]+`)
)

// say writes one line to standard error.
func (a *app) say(message string) {
	fmt.Fprintln(a.stderr, "enginestats:", printable.Text(lineBreak.ReplaceAllString(strings.TrimSpace(message), " ")))
}

// explain puts an error in an operator's words.
func (a *app) explain(err error) string {
	message := err.Error()
	switch {
	case !a.flagsRead:
		return password.ReplaceAllString(webURL.ReplaceAllString(message, "***"), "$1$3***$2")
	case strings.Contains(message, "NOAUTH"):
		where, _, _ := strings.Cut(message, "NOAUTH")
		return where + "it wants a password, as in valkey://:PASSWORD@HOST:PORT"
	case errors.Is(err, context.Canceled):
		return "interrupted"
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, io.EOF):
		return message + "; Valkey does not answer. Check the address, and use valkeys:// only for TLS"
	default:
		return message
	}
}

// whyNothing says what to do about a query of some engines, or of all, that found nothing in n days.
func (a *app) whyNothing(ctx context.Context, engines []string, n int) error {
	spans, err := a.reader.Engines(ctx)
	if err != nil {
		return err
	}
	if len(spans) == 0 {
		return fmt.Errorf("this database has no stats under the prefix %q. Check --valkey and --prefix, or record some: "+
			"wrap an engine with otelsearch.Wrap, point exporter.New at this Valkey, and send a search", a.layout.Prefix)
	}
	var names []string
	var days []time.Time // the first and last of each engine that was asked for
	for _, s := range spans {
		if names = append(names, s.Engine); len(engines) == 0 || slices.Contains(engines, s.Engine) {
			days = append(days, s.First, s.Last)
		}
	}
	if len(days) == 0 {
		return fmt.Errorf("no stats for %s; this database has %s", list(engines), list(names))
	}

	first, last := slices.MinFunc(days, time.Time.Compare), slices.MaxFunc(days, time.Time.Compare)
	latest := last
	if latest.After(time.Now()) { // which --day refuses
		latest = first
	}
	advice := "so try --day " + latest.Format(time.DateOnly)
	switch {
	case latest.After(time.Now()):
		advice = "in the future, so check --timezone and the writers' clocks"
	case !latest.After(a.now) && latest.After(a.now.AddDate(0, 0, -n)):
		advice = "but those of these days were skipped"
	}
	return fmt.Errorf("no stats for the days asked for; there are keys from %s to %s, %s",
		first.Format(time.DateOnly), last.Format(time.DateOnly), advice)
}

func list(names []string) string { return printable.List(names, 10, strconv.Quote) }
