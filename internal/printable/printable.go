// Package printable writes stored names and figures for people.
package printable

import (
	"strconv"
	"strings"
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
