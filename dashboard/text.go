package dashboard

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/otelsearch/otelsearch/internal/printable"
)

const dayLayout = "Mon 2 Jan"

// clock writes t in now's time zone, with the date unless that is now's.
func clock(t, now time.Time) string {
	if t = t.In(now.Location()); t.Format(time.DateOnly) == now.Format(time.DateOnly) {
		return t.Format("15:04")
	}
	return t.Format(dayLayout + " 15:04")
}

// at is clock with its prepositions, as in "on Tue 5 Jan at 00:00".
func at(t, now time.Time) string {
	text := clock(t, now)
	if date := strings.LastIndexByte(text, ' '); date >= 0 {
		return "on " + text[:date] + " at" + text[date:]
	}
	return "at " + text
}

// words turns a name such as "rate_limited" into words.
func words(name string) string { return strings.ReplaceAll(name, "_", " ") }

// because puts a reason, if there is one, in parentheses.
func because(reason string) string {
	if reason == "" {
		return ""
	}
	return " (" + words(reason) + ")"
}

// compact writes a round number with an SI prefix, such as 1.2M, to fit beside an axis.
func compact(v float64) string {
	const prefixes = "kMGTPE"
	power := min(int(math.Log10(max(math.Abs(v), 1)))/3, len(prefixes))
	if power == 0 {
		return printable.Number(v, 3)
	}
	return printable.Number(v/math.Pow10(3*power), 3) + prefixes[power-1:power]
}

// percent writes a share as a length in SVG.
func percent(share float64) string { return strconv.FormatFloat(100*share, 'f', 2, 64) + "%" }
