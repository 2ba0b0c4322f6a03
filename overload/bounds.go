package overload

import (
	"time"

	"github.com/otelsearch/otelsearch/overload/internal/rolling"
	"github.com/otelsearch/otelsearch/overload/internal/task"
)

// The adaptive threshold for memory.
const (
	bytesFactor   = 2     // times the mean task
	minBytesShare = 0.005 // of the memory limit; cancelling a smaller task would free too little
	direShare     = 0.9   // once tasks fill this much of their room, even those of usual size are cancelled
)

// bounds are the thresholds in force for one kind of task.
type bounds struct {
	cpu, elapsed time.Duration
	bytes        int64
}

// bounds updates the mean peak memory of tasks with a sample, and returns the thresholds for tasks of kind k.
func (m *monitor) bounds(t *Thresholds, k task.Kind, now *sample) bounds {
	peak := &m.peakBytes[k]
	peak.Add(float64(now.PeakBytes[k]), now.Completed[k])
	peak.Settle(float64(now.unusualBytes(peak)))

	b := bounds{cpu: t.CPU, bytes: t.Bytes, elapsed: t.Elapsed}
	if b.cpu == 0 {
		b.cpu = m.costs.Outlier()
	}
	if b.bytes == 0 {
		b.bytes = now.unusualBytes(peak)
		if now.memory.Fills(now.memory.Claimed) >= direShare {
			b.bytes = now.minBytes()
		}
	}
	return b
}

func (s *sample) unusualBytes(peak *rolling.Mean) int64 {
	return max(int64(bytesFactor*peak.Value()), s.minBytes())
}

func (s *sample) minBytes() int64 { return max(int64(minBytesShare*float64(s.memory.Limit)), 1) }
