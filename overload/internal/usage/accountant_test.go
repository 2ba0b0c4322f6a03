package usage

import (
	"testing"
	"time"
)

func TestChecksAreTimedOnlyInACrowdThatWasBusyOfLate(t *testing.T) {
	a := &Accountant{Profile: func() map[string]int { return nil }}
	defer a.Close()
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
		s := &Sample{At: step.at, Span: Interval, Cores: 1, Goroutines: step.goroutines}
		a.Account(s, step.busy)
		if timed := a.YieldAfter(s, true) != 0; timed != step.timed {
			t.Errorf("%+v: timed is %v", step, timed)
		}
	}
}
