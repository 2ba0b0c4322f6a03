package overload

import (
	"math"
	"slices"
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

// Sampling CPU by task.
const (
	// timeSlice is about how long Go lets a goroutine run while others wait.
	timeSlice = 20 * time.Millisecond

	// profileCost is about what one goroutine adds to the cost of a profile.
	profileCost = 10 * time.Microsecond

	// The CPU must be busy for this many times a profile's cost before one is
	// taken; and for longer if the last found no task that stays on the CPU.
	eagerSpacing, lazySpacing = 3, 30
)

// costs estimates the CPU time of running tasks, and learns what is usual.
//
// Go does not keep CPU time by goroutine. So while the CPU is busy, what the
// process uses is shared among the goroutines that a profile finds running, and
// charged to the tasks whose labels they carry.
type costs struct {
	running func() map[string]int // goroutines by task id

	// Since the last profile, or since the CPU became busy:
	span, unshared time.Duration
	// What the last profile found:
	active    int
	fruitless bool

	searchCPU   mean
	peakBytes   [kinds]mean
	memoryLimit int64
}

// account charges tasks for a sample, and returns how many are using the CPU.
func (c *costs) account(now *sample, busy bool) (active int) {
	var charged time.Duration
	if busy {
		c.span += now.span
		c.unshared += now.cpu
		if c.profileDue(now) {
			charged = c.charge(now)
			c.span, c.unshared = 0, 0
		}
	} else {
		c.span, c.unshared, c.active, c.fruitless = 0, 0, 0, false
	}

	// CPU that was charged to a task enters the mean when that task completes.
	// The rest went to searches too short to be seen, unless there were none.
	if len(now.tasks) > 0 || now.searches > 0 {
		c.searchCPU.add(float64(now.cpu-charged+now.searchCPU), now.searches)
	}
	for k := range kinds {
		c.peakBytes[k].add(float64(now.peakBytes[k]), now.completed[k])
	}
	c.memoryLimit = now.memoryLimit
	return c.active
}

func (c *costs) profileDue(now *sample) bool {
	if !slices.ContainsFunc(now.tasks, func(t *task) bool { return now.at-t.start >= timeSlice }) {
		c.span, c.unshared, c.active = 0, 0, 0
		return false
	}
	spacing := eagerSpacing
	if c.fruitless {
		spacing = lazySpacing
	}
	return scale(c.span, now.cores) >= time.Duration(spacing*now.goroutines)*profileCost
}

// charge takes a profile and shares out the CPU time since the last.
func (c *costs) charge(now *sample) (charged time.Duration) {
	running, total := c.running(), 0
	for _, n := range running {
		total += n
	}
	// A goroutine gets one time slice for each pass of the scheduler's queue.
	// The rest of the pass goes to short work that no profile sees.
	onCPU := min(float64(timeSlice)/float64(max(now.wait, 1)), 1)

	admitted := make(map[*task]bool)
	c.fruitless = true
	for _, t := range now.tasks {
		n := float64(running[t.id])
		if n == 0 {
			continue
		}
		span := min(c.span, now.at-t.start)
		if t.cpuTime() == 0 {
			span = min(span, interval) // it may have waited until just now
		}
		share := min(scale(c.unshared, n/float64(total)*float64(span)/float64(c.span)), scale(span, n*onCPU))
		t.cpu.Add(int64(share))
		charged += share

		c.fruitless = c.fruitless && now.at-t.start < 2*interval
		for t.parent != nil {
			t = t.parent
		}
		admitted[t] = true
	}
	c.active = len(admitted)
	return charged
}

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
	if c.searchCPU.count == 0 {
		return coldCPU
	}
	return max(time.Duration(cpuFactor*c.searchCPU.value()), minCPU)
}

func (c *costs) bytesBound(k kind) int64 {
	return max(int64(bytesFactor*c.peakBytes[k].value()), c.minBytes())
}

func (c *costs) minBytes() int64 { return max(int64(minBytesShare*float64(c.memoryLimit)), 1) }

// caps returns the most that one completed task may add to each mean.
func (c *costs) caps() (cpu time.Duration, bytes [kinds]int64) {
	for k := range kinds {
		bytes[k] = c.bytesBound(k)
	}
	return c.cpuBound(), bytes
}

// A mean is a moving average over about meanTasks tasks.
type mean struct{ sum, count float64 }

// add takes n tasks, and an amount that they or later ones account for.
func (m *mean) add(amount float64, n int) {
	fade := math.Exp(-float64(n) / meanTasks)
	m.sum, m.count = m.sum*fade+amount, m.count*fade+float64(n)
}

func (m *mean) value() float64 {
	if m.count == 0 {
		return 0
	}
	return max(m.sum/m.count, 0)
}
