// Package printable writes stored names and figures for people.
package printable

import (
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Text returns s as it is if every character is visible or a space, and
// otherwise as a quoted Go string. Another tracker may have stored any bytes as
// the name of an engine.
func Text(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsGraphic(r) }) {
		return s
	}
	return strconv.QuoteToGraphic(s)
}

// List writes the first few names, each as quote gives it, and counts the rest.
func List(names []string, most int, quote func(string) string) string {
	var shown []string
	for _, name := range names[:min(most, len(names))] {
		shown = append(shown, quote(name))
	}
	if len(names) > most {
		shown = append(shown, "and "+strconv.Itoa(len(names)-most)+" more")
	}
	return strings.Join(shown, ", ")
}

// CeilMinute rounds the end of an incident up to the minute. An end within the current
// minute is then written as it will be once that minute is over.
func CeilMinute(t time.Time) time.Time { return t.Add(time.Minute - 1).Truncate(time.Minute) }
