package engine

import (
	"maps"
	"math"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
)

// retryAfter returns the wait that the server asked for outright, in Retry-After or
// in a field with that in its name. One in milliseconds is the more precise, and
// so comes first. A vendor's own in seconds comes last.
func retryAfter(h http.Header, now time.Time) (wait time.Duration, asked bool) {
	var precise, standard, vendors time.Duration = unknown, unknown, unknown
	for name, value := range fieldsNamed(h, "retry-after") {
		switch wait := parseWaits(name, value, now)[0]; {
		case inMilliseconds(name):
			precise = max(precise, wait)
		case name == "retry-after":
			standard = wait
		default:
			vendors = max(vendors, wait)
		}
	}
	for _, wait := range [...]time.Duration{precise, standard, vendors} {
		if wait != unknown {
			return wait, true
		}
	}
	return 0, false
}

// fieldsNamed returns the fields that have one of the words in their names, by
// their names in lower case.
func fieldsNamed(h http.Header, words ...string) map[string]string {
	fields := make(map[string]string)
	for name, values := range h {
		name = strings.ToLower(name)
		if slices.ContainsFunc(words, func(word string) bool { return strings.Contains(name, word) }) {
			fields[name] = strings.Join(values, ",")
		}
	}
	return fields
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

// resetWord matches the ways in which a field's name says "reset".
var resetWord = regexp.MustCompile(`resets?(-after|-in|-at|-time)?(-ms|-millis(econds)?|-seconds)?\b`)

// pairedLimits reads the fields whose names differ only in "limit", "remaining"
// and "reset". That covers X-RateLimit-Reset, X-Rate-Limit-Reset, the early
// drafts' RateLimit-Reset, and names with a vendor or a resource in them.
func pairedLimits(h http.Header, now time.Time) (limits []limit) {
	// A family is what comes before and after the word that differs.
	type family struct{ before, after string }
	resetName := make(map[family]string) // empty if the family has none

	fields := fieldsNamed(h, "ratelimit", "rate-limit")
	for name := range fields {
		if before, after, ok := strings.Cut(name, "remaining"); ok {
			resetName[family{before, after}] = ""
		}
	}
	// In this order "reset" gives way to the more precise "reset-after" or "reset-ms".
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if at := resetWord.FindStringIndex(name); at != nil {
			resetName[family{name[:at[0]], name[at[1]:]}] = name
		}
	}
	for f, name := range resetName {
		limits = appendLimits(limits, fields[f.before+"limit"+f.after], fields[f.before+"remaining"+f.after], parseWaits(name, fields[name], now))
	}
	return limits
}

// appendLimits reads fields that may be lists, with one item for each limit.
func appendLimits(limits []limit, sizeField, remainingField string, resets []time.Duration) []limit {
	sizes, remaining := strings.Split(sizeField, ","), strings.Split(remainingField, ",")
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
