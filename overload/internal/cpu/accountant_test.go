package cpu

import (
	"testing"
	"time"
)

func TestChecksAreTimedOnlyInACrowdThatWasBusyOfLate(t *testing.T) {
	a := NewAccountant(nil)
	for _, step := range []struct {
		at          time.Duration
		goroutines  int
		busy, timed bool
	}{
		{0, 20_000, false, false},
		{time.Second, 20, true, false},
		{2 * time.Second, 20_000, true, true},
		{3 * time.Second, 20_000, false, true},
		{5 * time.Second, 20_000, false, false},
	} {
		if timed := a.Checks(&Sample{At: step.at, Goroutines: step.goroutines}, step.busy, true) != 0; timed != step.timed {
			t.Errorf("%+v: timed is %v", step, timed)
		}
	}
}
