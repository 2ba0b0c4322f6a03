// Package units writes durations and sizes the way OpenSearch does: in the
// largest unit that fits, cut to one decimal, with no space.
package units

import (
	"strconv"
	"time"
)

type unit struct {
	size int64
	name string
}

var (
	timeUnits = []unit{
		{int64(24 * time.Hour), "d"}, {int64(time.Hour), "h"}, {int64(time.Minute), "m"},
		{int64(time.Second), "s"}, {int64(time.Millisecond), "ms"}, {int64(time.Microsecond), "micros"},
		{1, "nanos"},
	}
	byteUnits = []unit{{1 << 50, "pb"}, {1 << 40, "tb"}, {1 << 30, "gb"}, {1 << 20, "mb"}, {1 << 10, "kb"}, {1, "b"}}
)

// Duration returns text such as "17.9ms" or "1.5m".
func Duration(d time.Duration) string { return format(int64(d), timeUnits, "s") }

// Bytes returns text such as "1.9kb", in powers of 1024.
func Bytes(n int64) string { return format(n, byteUnits, "b") }

// Percent returns a share as text such as "97%".
func Percent(share float64) string { return strconv.FormatFloat(share*100, 'f', 0, 64) + "%" }

func format(n int64, units []unit, ofZero string) string {
	for _, u := range units {
		if n < u.size {
			continue
		}
		text := strconv.FormatInt(n/u.size, 10)
		if tenths := n % u.size * 10 / u.size; tenths > 0 {
			text += "." + strconv.FormatInt(tenths, 10)
		}
		return text + u.name
	}
	return "0" + ofZero
}
