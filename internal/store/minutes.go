package store

import (
	"strconv"
	"strings"
	"time"
)

// KeptMinutes is how many minutes the minutes key holds. Its fields form a ring,
// so that old minutes are overwritten and never have to be deleted.
const KeptMinutes = 180

// MinutesTTL is how long the minutes key outlives its last change.
const MinutesTTL = KeptMinutes * time.Minute

// MinuteField returns the minutes key's field for the n'th minute since the
// day's start.
func MinuteField(n int) string { return strconv.Itoa(n % KeptMinutes) }

// MinuteValue returns what that field holds: n, a vertical bar, and a packed row.
func MinuteValue(n int, packed string) string { return strconv.Itoa(n) + "|" + packed }

// ParseMinute is the inverse of MinuteValue.
func ParseMinute(value string) (n int, packed string, ok bool) {
	number, packed, found := strings.Cut(value, "|")
	n, err := strconv.Atoi(number)
	return n, packed, found && err == nil && n >= 0 && n < MaxHours*60
}
