package engine

import (
	"math"
	"net/http"
	"net/mail"
	"strconv"
	"strings"
	"time"
)

// serverTime returns the server's own clock, if it gives it, which keeps skew
// out of a wait.
func serverTime(h http.Header) time.Time {
	if date, ok := parseDate(h.Get("Date")); ok {
		return date
	}
	return time.Now()
}

// inMilliseconds reports whether the field of this name, in lower case, has that unit.
func inMilliseconds(name string) bool {
	return strings.HasSuffix(name, "-ms") || strings.Contains(name, "-millis") || name == "x-amz-retry-after"
}

// parseWaits reads a field that holds a list of waits, or one date, which may have
// a comma in it. The result is never empty.
func parseWaits(name, field string, now time.Time) (waits []time.Duration) {
	if date, ok := parseDate(field); ok {
		return []time.Duration{until(date, now)}
	}
	for item := range strings.SplitSeq(field, ",") {
		if n, ok := parseNumber(item); ok && inMilliseconds(name) {
			waits = append(waits, secondsOrEpoch(n/1000, now))
		} else {
			waits = append(waits, parseWait(item, now))
		}
	}
	return waits
}

// parseWait reads seconds, a Unix time, a date or a duration such as "6m0s".
func parseWait(item string, now time.Time) time.Duration {
	item, _, _ = strings.Cut(item, ";")
	item = strings.Trim(item, " \t\"")
	if n, ok := parseNumber(item); ok {
		return secondsOrEpoch(n, now)
	}
	if d, err := time.ParseDuration(item); err == nil && d >= 0 {
		return seconds(d.Seconds())
	}
	if date, ok := parseDate(item); ok {
		return until(date, now)
	}
	return unknown
}

// dateLayouts are what servers send besides the dates of HTTP and of mail. A date
// without a zone is taken as UTC.
var dateLayouts = [...]string{
	time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05",
	"2006-01-02 15:04:05Z07:00", "2006-01-02 15:04:05 -0700", "2006-01-02 15:04:05 UTC", time.DateTime,
	"Mon Jan 02 2006 15:04:05 GMT-0700", // JavaScript's
}

func parseDate(s string) (time.Time, bool) {
	s, _, _ = strings.Cut(strings.TrimSpace(s), " (") // JavaScript adds the zone's name
	if !strings.Contains(s, ":") {
		return time.Time{}, false
	}
	if date, err := http.ParseTime(s); err == nil {
		return date, true
	}
	for _, layout := range dateLayouts {
		if date, err := time.Parse(layout, s); err == nil {
			return date, true
		}
	}
	date, err := mail.ParseDate(s)
	return date, err == nil
}

// secondsOrEpoch tells by its size whether n is a wait in seconds, or a Unix time
// in any unit from seconds to nanoseconds. No server means a wait of thirty years.
func secondsOrEpoch(n float64, now time.Time) time.Duration {
	const day = 24 * 60 * 60
	firstEpoch := min(1e9, float64(time.Now().Unix()-day)) // a test's clock may be set before 2001
	if n < firstEpoch {
		return seconds(n)
	}
	for range 3 {
		if n >= firstEpoch*1000 {
			n /= 1000
		}
	}
	return seconds(n - float64(now.UnixMilli())/1000)
}

func until(date, now time.Time) time.Duration { return seconds(date.Sub(now).Seconds()) }

// seconds converts n, keeping it in a range where adding to it cannot overflow.
func seconds(n float64) time.Duration {
	return time.Duration(math.Round(min(max(n, 0), math.MaxInt32)*1000)) * time.Millisecond
}

// parseNumber accepts fractions, which many APIs send where the standards have none.
func parseNumber(s string) (float64, bool) {
	n, err := strconv.ParseFloat(strings.TrimSpace(s), 64)
	return n, err == nil && n >= 0
}
