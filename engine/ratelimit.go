package engine

import (
	"cmp"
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

// unknown stands for a value that the server left out, or that cannot be read.
const unknown = -1

// limitReset returns how long it takes for every spent limit to be reset. If the
// server does not say what remains, it guesses the first reset.
func limitReset(h http.Header, now time.Time) (wait time.Duration, spent bool) {
	var l limits
	for _, field := range h.Values("Ratelimit") {
		l.readIETF(field, now)
	}
	l.readPaired(fieldsNamed(h, "ratelimit", "rate-limit"), now)
	return cmp.Or(l.wait, l.guess), l.spent
}

// limits sums up a server's allowances, such as those for a second and for a month.
type limits struct {
	wait, guess time.Duration
	spent       bool
}

// add takes in one limit. A limit with calls left is not why this call was turned
// away, however far off its reset is.
func (l *limits) add(remaining float64, reset time.Duration) {
	if remaining == 0 {
		l.wait, l.spent = max(l.wait, reset), true
	} else if remaining == unknown && reset > 0 && (l.guess == 0 || reset < l.guess) {
		l.guess = reset
	}
}

// readIETF reads the RateLimit field in the spellings of the IETF's later drafts:
//
//	RateLimit: limit=50, remaining=0, reset=2
//	RateLimit: "burst";r=0;t=2, "daily";r=900;t=40000
//
// The names a and w, for available and window, may stand for r and t.
func (l *limits) readIETF(field string, now time.Time) {
	whole := map[string]string{}
	for member := range strings.SplitSeq(field, ",") {
		own := map[string]string{}
		for param := range strings.SplitSeq(member, ";") {
			key, value, _ := strings.Cut(param, "=")
			own[strings.ToLower(strings.TrimSpace(key))] = value
		}
		l.add(parseRemaining(cmp.Or(own["r"], own["a"])), parseWait(cmp.Or(own["t"], own["w"]), now))
		maps.Copy(whole, own)
	}
	l.add(parseRemaining(whole["remaining"]), parseWait(whole["reset"], now))
}

// resetWord matches the ways in which a field's name says "reset".
var resetWord = regexp.MustCompile(`resets?(-after|-in|-at|-time)?(-ms|-millis(econds)?|-seconds)?\b`)

// readPaired reads the fields whose names differ only in "limit", "remaining"
// and "reset". That covers X-RateLimit-Reset, X-Rate-Limit-Reset, the early
// drafts' RateLimit-Reset, and names with a vendor or a resource in them.
func (l *limits) readPaired(fields map[string]string, now time.Time) {
	// A family is what comes before and after the word that differs.
	type family struct{ before, after string }
	resetName := make(map[family]string) // empty if the family has none

	// In this order "remaining" gives way to "reset", and that to the more precise
	// "reset-after" or "reset-ms".
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if at := resetWord.FindStringIndex(name); at != nil {
			resetName[family{name[:at[0]], name[at[1]:]}] = name
		}
		if before, after, ok := strings.Cut(name, "remaining"); ok {
			resetName[family{before, after}] = ""
		}
	}
	for f, name := range resetName {
		// Each field may be a list, with one item for each limit.
		sizes := strings.Split(fields[f.before+"limit"+f.after], ",")
		remaining := strings.Split(fields[f.before+"remaining"+f.after], ",")
		resets := parseWaits(name, fields[name], now)
		for i := range max(len(remaining), len(resets)) {
			// In a list, Brave gives a limit of 0 for an allowance that has no end.
			if len(remaining) == 1 || parseRemaining(itemOr(sizes, i, "")) != 0 {
				l.add(parseRemaining(itemOr(remaining, i, "")), itemOr(resets, i, unknown))
			}
		}
	}
}

func itemOr[T any](list []T, i int, missing T) T {
	if i < len(list) {
		return list[i]
	}
	return missing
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
