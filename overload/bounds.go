package overload

import (
	"math"
	"time"
)

// The adaptive thresholds.
const (
	cpuFactor = 5                     // times the mean search
	minCPU    = 50 * time.Millisecond // below this, sampling cannot tell
	coldCPU   = time.Second           // until a search has completed

	bytesFactor   = 2     // times the mean task
	minBytesShare = 0.005 // of the memory limit
	direShare     = 0.9   // from here on, being ordinary does not spare a task

	meanTasks = 100 // how many recent tasks a mean reflects
)

// bounds are the thresholds in force for one kind of task.
type bounds struct {
	cpu, elapsed time.Duration
	bytes        int64
}

func (c *costs) bounds(t *Thresholds, k kind, now *sample) bounds {
	b := bounds{cpu: t.CPU, bytes: t.Bytes, elapsed: t.Elapsed}
	if b.cpu == 0 {
		b.cpu = c.cpuBound()
	}
	if b.bytes == 0 {
		b.bytes = c.bytesBound(k)
		if now.memoryShare() >= direShare {
			b.bytes = c.minBytes()
		}
	}
	return b
}

func (c *costs) cpuBound() time.Duration {
	if c.perSearch.count == 0 {
		return coldCPU
	}
	return max(time.Duration(cpuFactor*c.perSearch.value()), minCPU)
}

func (c *costs) bytesBound(k kind) int64 {
	return max(int64(bytesFactor*c.peakBytes[k].value()), c.minBytes())
}

func (c *costs) minBytes() int64 { return max(int64(minBytesShare*float64(c.memoryLimit)), 1) }

// A mean is a moving average over about meanTasks tasks.
type mean struct {
	sum, count float64

	pending      float64
	pendingTasks int
}

// add notes n tasks, and an amount that they or later ones account for.
func (m *mean) add(amount float64, n int) {
	m.pending += amount
	m.pendingTasks += n
}

// settle moves what was added into the average. A task counts for no more than
// most, so that a few outliers cannot make themselves usual.
func (m *mean) settle(most float64) {
	if m.pendingTasks == 0 {
		return
	}
	n := float64(m.pendingTasks)
	fade := math.Exp(-n / meanTasks)
	*m = mean{sum: m.sum*fade + min(max(m.pending, 0), n*most), count: m.count*fade + n}
}

func (m *mean) value() float64 {
	if m.count == 0 {
		return 0
	}
	return m.sum / m.count
}
