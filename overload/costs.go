package overload

import (
	"slices"
	"time"
)

const (
	// timeSlice is about how long Go lets a goroutine run while others wait.
	timeSlice = 20 * time.Millisecond

	// profileCost is about what one goroutine adds to the cost of a profile.
	profileCost = 10 * time.Microsecond

	// The CPU must be busy for this many times a profile's cost before one is
	// taken: eagerly if some task may be staying on the CPU, and otherwise lazily.
	eagerSpacing, lazySpacing = 3, 50
)

// costs estimates the CPU time of running tasks, and learns what is usual.
//
// Go does not keep CPU time by goroutine. So while the CPU is busy, what the
// process uses is shared among the goroutines that a profile finds running, and
// charged to the tasks whose labels they carry.
type costs struct {
	profiler       profiler
	span, unshared time.Duration // time and CPU since the last profile, while busy
	last           findings

	// The two differ while tasks pile up, as ones that only wait may.
	perSearch, perAdmission mean // CPU time
	peakBytes               [numKinds]mean
	memoryLimit             int64
}

// findings are what the last profile showed.
type findings struct {
	active     int     // admitted tasks that were using the CPU
	waiters    bool    // there were old tasks, and none of them was running
	others     int     // running goroutines outside any task
	background float64 // the cores that they use, if the profile before saw them too
}

// account charges tasks for a sample, and returns how many are using the CPU.
func (c *costs) account(now *sample, busy bool) (active int) {
	c.memoryLimit = now.memoryLimit
	for k := range numKinds {
		c.peakBytes[k].add(float64(now.peakBytes[k]), now.completed[k])
		c.peakBytes[k].settle(float64(c.bytesBound(k)))
	}

	p := c.profiler.poll()
	working := len(now.tasks) > 0 || now.searches > 0
	if !busy || !working {
		c.span, c.unshared, c.last = 0, 0, findings{}
		if working {
			c.learn(now, 0, true)
		}
		return 0
	}

	c.span += now.span
	c.unshared += now.cpu
	suspects := slices.ContainsFunc(now.tasks, now.isOld)
	if p != nil {
		c.learn(now, c.charge(now, p, suspects), true)
		c.span, c.unshared = 0, 0
	} else {
		c.learn(now, 0, !suspects) // or else wait to see whose CPU it was
	}

	spacing := lazySpacing
	if suspects && !c.last.waiters {
		spacing = eagerSpacing
	}
	if scale(c.span+interval, now.cores) >= time.Duration(spacing*now.goroutines)*profileCost {
		c.profiler.start(now.tasks)
	}
	return c.last.active
}

// learn updates the mean CPU time of a search. What tasks were seen to use counts
// when they complete, and background work never does. The rest went to searches
// too short to be seen.
func (c *costs) learn(now *sample, seen time.Duration, settle bool) {
	used := float64(now.cpu - seen - scale(now.span, c.last.background) + now.searchCPU)
	c.perSearch.add(used, now.searches)
	c.perAdmission.add(used, now.admitted)
	if most := float64(c.cpuBound()); settle {
		c.perSearch.settle(most)
		c.perAdmission.settle(most)
	}
}

// charge shares out the CPU time between the last profile and p. It returns how
// much of that went to the tasks that were running.
func (c *costs) charge(now *sample, p *profile, suspects bool) (seen time.Duration) {
	// Each goroutine has an equal share, but no more than one time slice for each
	// pass of the scheduler's queue. The rest goes to short work that no profile sees.
	rate := min(
		float64(c.unshared)/float64(c.span)/float64(max(p.total, 1)),
		float64(timeSlice)/float64(max(now.wait, timeSlice)),
	)
	found := findings{waiters: suspects, others: p.others, background: float64(min(p.others, c.last.others)) * rate}

	active := make(map[*task]bool)
	for t, goroutines := range p.byTask {
		if t = t.payer(); t == nil {
			continue
		}
		cores, span := float64(goroutines)*rate, min(c.span, now.at-t.start)
		seen += scale(span, cores)
		if t.cpuTime() == 0 {
			span = min(span, interval) // it may have waited until just then
		}
		t.cpu.Add(int64(scale(span, cores)))

		for t.parent != nil {
			t = t.parent
		}
		active[t], found.waiters = true, false
	}
	found.active = len(active)
	c.last = found
	return seen
}
