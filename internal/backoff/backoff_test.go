package backoff_test

import (
	"context"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/internal/backoff"
)

func TestDelaysDoubleAndSpreadBelowTheCap(t *testing.T) {
	p := backoff.Policy{First: time.Second, Longest: 10 * time.Second}
	for failures, want := range map[int][2]float64{1: {0.5, 1.5}, 3: {2, 6}, 4: {4, 10}, 5: {5, 10}, 1 << 20: {5, 10}} {
		low, high := want[1], want[0]
		for range 2000 {
			d := p.Delay(failures).Seconds()
			low, high = min(low, d), max(high, d)
		}
		if low < want[0] || high > want[1] || high-low < 0.9*(want[1]-want[0]) {
			t.Errorf("after %d failures the delays span %.2f to %.2f s, want %v", failures, low, high, want)
		}
	}
}

func TestSleepEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	if !backoff.Sleep(ctx, time.Millisecond) {
		t.Error("a whole sleep is reported as interrupted")
	}
	if cancel(); backoff.Sleep(ctx, time.Hour) {
		t.Error("an interrupted sleep is reported as whole")
	}
}
