package main

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/otelsearch/otelsearch/internal/store"
)

var (
	offsetPattern = regexp.MustCompile(`^(?:utc|gmt)?([-+])(\d\d?)(?::?([0-5]\d))?$`)
	wordPattern   = regexp.MustCompile(`[a-z]+`)
)

// parseZone reads a zone's name in any case, or an offset from UTC.
func parseZone(text string) (*time.Location, error) {
	text = strings.TrimSpace(text)
	lower := strings.ToLower(strings.ReplaceAll(text, " ", "_"))
	switch lower {
	case "utc", "z":
		return time.UTC, nil
	case "local":
		return time.Local, nil
	}
	if m := offsetPattern.FindStringSubmatch(lower); m != nil {
		hours, _ := strconv.Atoi(m[1] + m[2])
		minutes, _ := strconv.Atoi(m[1] + "0" + m[3])
		if -12 <= hours && hours <= 14 {
			return store.FixedZone((60*hours + minutes) * 60), nil
		}
	}
	for _, name := range append([]string{text}, spellings(lower)...) {
		if zone, err := time.LoadLocation(name); err == nil {
			return zone, nil
		}
	}
	return nil, fmt.Errorf("--timezone %q is unknown; want UTC, Local, a name such as Europe/Berlin, or an offset such as +05:30", text)
}

// spellings returns a lower-case name with each word capitalized, in capitals or
// as it is, as in "US/Pacific" and "Africa/Dar_es_Salaam". Go can load a zone by
// its exact name, but cannot list the names.
func spellings(lower string) []string {
	const maxWords = 5 // no zone has more, and each triples the work
	words := wordPattern.FindAllStringIndex(lower, maxWords)
	names := []string{lower}
	for _, at := range words {
		word := lower[at[0]:at[1]]
		var next []string
		for _, name := range names {
			for _, form := range []string{strings.ToUpper(word[:1]) + word[1:], strings.ToUpper(word), word} {
				next = append(next, name[:at[0]]+form+name[at[1]:])
			}
		}
		names = next
	}
	return names
}

// parseDay returns the time that --day stands for: the last instant of a day,
// or a time of day. It is never later than now, whose zone it is in.
func parseDay(text string, now time.Time) (time.Time, error) {
	days := store.Layout{Location: now.Location()}
	text = strings.TrimSpace(text)
	switch strings.ToLower(text) {
	case "today", "now":
		return now, nil
	case "yesterday":
		return days.Day(now).Add(-1), nil
	}
	t, ok := parseTime(strings.ToUpper(strings.NewReplacer("/", "-", " ", "T").Replace(text)), days)
	switch {
	case !ok:
		return now, fmt.Errorf("--day %q is not a date; want YYYY-MM-DD, today, yesterday, or a time such as 2026-06-10T16:40:00Z", text)
	case days.Day(t).After(now):
		return now, fmt.Errorf("--day %s is in the future", text)
	case t.After(now):
		return now, nil
	default:
		return t.In(now.Location()), nil
	}
}

func parseTime(text string, days store.Layout) (time.Time, bool) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04Z07:00", "2006-1-2T15:04:05", "2006-1-2T15:04"} {
		if t, err := time.ParseInLocation(layout, text, days.Location); err == nil {
			return t, true
		}
	}
	for _, layout := range []string{"2006-1-2", "20060102"} {
		// Noon exists in every zone, and midnight does not.
		if noon, err := time.ParseInLocation(layout+" 15", text+" 12", days.Location); err == nil {
			return days.NextDay(noon).Add(-1), true
		}
	}
	return time.Time{}, false
}
