package printable

import (
	"fmt"
	"math"
	"strconv"
)

// Count writes a count as people read it, such as 1,234,567.
func Count(n int64) string {
	if n < 1000 {
		return strconv.FormatInt(n, 10)
	}
	return fmt.Sprintf("%s,%03d", Count(n/1000), n%1000)
}

// Plural writes a count with its noun, such as "1 call" or "1,200 calls".
func Plural[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Count(int64(n)) + " " + noun
}

// Number writes v with its thousands grouped. Decimals are rounded to the given
// number of significant digits, and the whole part is never rounded.
func Number(v float64, digits int) string {
	if v != 0 {
		unit := math.Pow10(max(0, digits-1-int(math.Floor(math.Log10(math.Abs(v))))))
		v = math.Round(v*unit) / unit
	}
	if v >= 1000 && v < math.MaxInt64 {
		return Count(int64(v))
	}
	return strconv.FormatFloat(v, 'f', -1, 64)
}

// Percent writes a share from 0 to 1 with two significant digits, such as 2.5%
// or 97%. A share just below 1 gets more digits, as in 99.6%, because 100% must
// mean every call.
func Percent(share float64) string {
	const mostDigits = 12 // beyond these, the gap to 1 is floating-point error
	text := Number(100*share, 2)
	for digits := 3; text == "100" && share < 1 && digits <= mostDigits; digits++ {
		text = Number(100*share, digits)
	}
	return text + "%"
}
