package engine

import (
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// serverTime returns the server's own clock, if it gives it, which keeps skew
// out of a wait.
func serverTime(h http.Header) time.Time {
	if date, err := http.ParseTime(h.Get("Date")); err == nil {
		return date
	}
	return time.Now()
}

// retryAfter returns the wait that the server asked for outright.
func retryAfter(h http.Header, now time.Time) (wait time.Duration, asked bool) {
	// The most precise come first.
	for _, name := range [...]string{"Retry-After-Ms", "X-Ms-Retry-After-Ms", "X-Retry-After-Ms"} {
		if ms, ok := parseNumber(h.Get(name)); ok {
			return seconds(ms / 1000), true
		}
	}
	for _, name := range [...]string{"Retry-After", "X-Retry-After", "X-Ratelimit-Retry-After"} {
		if waits := parseWaits(h.Get(name), now); len(waits) > 0 && waits[0] != unknown {
			return waits[0], true
		}
	}
	return 0, false
}

// A limit is one of a server's allowances, such as that for a second or a month.
type limit struct {
	remaining float64       // or unknown
	reset     time.Duration // or unknown
}

// unknown stands for a value that the server left out, or that cannot be read.
const unknown = -1

// limitReset returns how long it takes for every spent limit to be reset. If the
// server does not say what remains, it guesses the first reset. A limit with
// calls left is not why this one was turned away, however far off its reset is.
func limitReset(h http.Header, now time.Time) (wait time.Duration, spent bool) {
	var guess time.Duration
	for _, l := range append(ietfLimits(h, now), pairedLimits(h, now)...) {
		switch {
		case l.remaining == 0:
			wait, spent = max(wait, l.reset), true
		case l.remaining == unknown && l.reset > 0 && (guess == 0 || l.reset < guess):
			guess = l.reset
		}
	}
	if wait == 0 {
		wait = guess
	}
	return wait, spent
}

// ietfLimits reads the RateLimit field in the spellings of the IETF's later drafts:
//
//	RateLimit: limit=50, remaining=0, reset=2
//	RateLimit: "burst";r=0;t=2, "daily";r=900;t=40000
func ietfLimits(h http.Header, now time.Time) (limits []limit) {
	for _, field := range h.Values("Ratelimit") {
		whole := limit{unknown, unknown} // for the first spelling
		for member := range strings.SplitSeq(field, ",") {
			own := limit{unknown, unknown} // for the second
			for param := range strings.SplitSeq(member, ";") {
				switch key, value, _ := strings.Cut(param, "="); strings.ToLower(strings.TrimSpace(key)) {
				case "remaining":
					whole.remaining = parseRemaining(value)
				case "reset":
					whole.reset = parseWait(value, now)
				case "r", "a": // remaining, or available
					own.remaining = parseRemaining(value)
				case "t", "w": // time to the reset, or what is left of the window
					own.reset = parseWait(value, now)
				}
			}
			limits = append(limits, own)
		}
		limits = append(limits, whole)
	}
	return limits
}

// pairedLimits reads the fields whose names differ only in "limit", "remaining"
// and "reset". That covers X-RateLimit-Reset, X-Rate-Limit-Reset, the early
// drafts' RateLimit-Reset, and names with a vendor or a resource in them. A
// field may hold a list, with one item for each limit.
func pairedLimits(h http.Header, now time.Time) (limits []limit) {
	fields := make(map[string]string)
	for name, values := range h {
		if name = strings.ToLower(name); strings.Contains(name, "ratelimit") || strings.Contains(name, "rate-limit") {
			fields[name] = strings.Join(values, ",")
		}
	}
	families := make(map[[2]string]bool) // what comes before and after the word that differs
	for name := range fields {
		for _, word := range [...]string{"remaining", "reset-after", "reset-ms", "reset"} {
			if before, after, ok := strings.Cut(name, word); ok {
				families[[2]string{before, after}] = true
				break
			}
		}
	}
	for family := range families {
		limits = appendFamily(limits, now, func(word string) string { return fields[family[0]+word+family[1]] })
	}
	return limits
}

func appendFamily(limits []limit, now time.Time, field func(word string) string) []limit {
	resets := parseWaits(field("reset-after"), now)
	if ms, ok := parseNumber(field("reset-ms")); ok {
		resets = []time.Duration{secondsOrEpoch(ms/1000, now)}
	} else if len(resets) == 0 {
		resets = parseWaits(field("reset"), now)
	}
	sizes, remaining := strings.Split(field("limit"), ","), strings.Split(field("remaining"), ",")
	for i := range max(len(remaining), len(resets)) {
		// In a list, Brave gives a limit of 0 for an allowance that has no end.
		if len(remaining) > 1 && i < len(sizes) && parseRemaining(sizes[i]) == 0 {
			continue
		}
		l := limit{unknown, unknown}
		if i < len(remaining) {
			l.remaining = parseRemaining(remaining[i])
		}
		if i < len(resets) {
			l.reset = resets[i]
		}
		limits = append(limits, l)
	}
	return limits
}

// parseRemaining reads a count of calls, which may have parameters after it.
// Some servers give -1 where there is no limit.
func parseRemaining(item string) float64 {
	item, _, _ = strings.Cut(item, ";")
	if n, ok := parseNumber(item); ok {
		return math.Floor(n)
	}
	if strings.TrimSpace(item) == "-1" {
		return math.MaxFloat64
	}
	return unknown
}

// parseWaits reads one HTTP date, which has a comma in it, or a list of waits.
func parseWaits(field string, now time.Time) (waits []time.Duration) {
	if field = strings.TrimSpace(field); field == "" {
		return nil
	}
	if date, err := http.ParseTime(field); err == nil {
		return []time.Duration{until(date, now)}
	}
	if date, err := time.Parse(time.RFC1123Z, field); err == nil {
		return []time.Duration{until(date, now)}
	}
	for item := range strings.SplitSeq(field, ",") {
		waits = append(waits, parseWait(item, now))
	}
	return waits
}

// parseWait reads seconds, a Unix time, an RFC 3339 time or a duration such as "6m0s".
func parseWait(item string, now time.Time) time.Duration {
	item, _, _ = strings.Cut(item, ";")
	item = strings.TrimSpace(item)
	if n, ok := parseNumber(item); ok {
		return secondsOrEpoch(n, now)
	}
	if d, err := time.ParseDuration(item); err == nil && d >= 0 {
		return seconds(d.Seconds())
	}
	if date, err := time.Parse(time.RFC3339, item); err == nil {
		return until(date, now)
	}
	return unknown
}

// secondsOrEpoch tells by its size whether n is a wait in seconds, or a Unix time
// in seconds or milliseconds. No server means a wait of thirty years.
func secondsOrEpoch(n float64, now time.Time) time.Duration {
	const day = 24 * 60 * 60
	firstEpoch := min(1e9, float64(time.Now().Unix()-day)) // a test's clock may be set before 2001
	if n < firstEpoch {
		return seconds(n)
	}
	if n >= firstEpoch*1000 {
		n /= 1000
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
