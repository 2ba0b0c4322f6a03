package units

import (
	"math"
	"testing"
	"time"
)

func TestNumbersReadAsInOpenSearch(t *testing.T) {
	for _, tt := range []struct{ got, want string }{
		{Duration(0), "0s"},
		{Duration(999), "999nanos"},
		{Duration(1500), "1.5micros"},
		{Duration(17_999_999), "17.9ms"},
		{Duration(1050 * time.Millisecond), "1s"},
		{Duration(90 * time.Second), "1.5m"},
		{Duration(math.MaxInt64), "106751.9d"},
		{Bytes(0), "0b"},
		{Bytes(2047), "1.9kb"},
		{Bytes(1_048_575), "1023.9kb"},
		{Bytes(512 << 20), "512mb"},
		{Bytes(math.MaxInt64), "8191.9pb"},
		{Percent(0.85), "85%"},
	} {
		if tt.got != tt.want {
			t.Errorf("got %s, want %s", tt.got, tt.want)
		}
	}
}
