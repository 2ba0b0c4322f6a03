package overload

import (
	"cmp"
	"time"

	"github.com/otelsearch/otelsearch/overload/internal/task"
	"github.com/otelsearch/otelsearch/overload/internal/usage"
)

// The adaptive threshold for memory.
const (
	bytesFactor   = 2     // times the mean task
	minBytesShare = 0.005 // of the memory limit; cancelling a smaller task would free too little
	direShare     = 0.9   // once tasks fill this much of their room, even those of usual size are cancelled
)

// A class is the state of backpressure for one kind of task.
type class struct {
	thresholds costs // in force
	peakBytes  usage.Mean

	// Two token buckets limit cancellations: time refills one, and completed tasks
	// the other. These are the tokens taken from each, so both start full.
	byRate, byRatio float64

	// For stats. As in OpenSearch, a cancellation counts under each of its reasons.
	completed, cancelled, limitReached int64
	cancelledFor                       [numReasons]int64
}

// update takes a sample, the peak bytes of the tasks that completed in it, and the adaptive threshold for CPU.
func (c *class) update(now *usage.Sample, t *Thresholds, peaks task.Sum, outlier time.Duration) {
	c.completed += int64(peaks.Tasks)
	c.byRate = max(c.byRate-t.Rate*now.Span.Seconds(), 0)
	c.byRatio = max(c.byRatio-t.Ratio*float64(peaks.Tasks), 0)

	bytes := now.Memory.Part(minBytesShare)
	c.peakBytes.Add(peaks)
	c.peakBytes.Settle(max(bytes, int64(bytesFactor*c.peakBytes.Value)))
	if now.Memory.Fills(now.Memory.Claimed) < direShare {
		bytes = max(bytes, int64(bytesFactor*c.peakBytes.Value))
	}
	c.thresholds = costs{cpuReason: int64(cmp.Or(t.CPU, outlier)), heapReason: cmp.Or(t.Bytes, bytes), elapsedReason: int64(t.Elapsed)}
}

// takeToken takes a token from each bucket that has one, and reports whether either had.
func (c *class) takeToken(burst int) (granted bool) {
	for _, taken := range []*float64{&c.byRate, &c.byRatio} {
		if *taken+1 <= float64(burst) {
			*taken++
			granted = true
		}
	}
	return granted
}
