package quality

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/otelsearch/otelsearch/stats"
)

// A fleet is every engine's days, to be judged as they stood at now.
type fleet struct {
	days    []stats.Day
	engines map[string][]*stats.Day
	names   []string // in order

	now  time.Time // if the stats have stopped, when they did
	stop *Stop
	pace *pace
}

func newFleet(days []stats.Day, now time.Time) *fleet {
	f := &fleet{days: days}
	f.engines, f.names = byEngine(days, now)
	if f.stop = stopOf(f.engines, now); f.stop != nil {
		now = f.stop.Since
	}
	return f.at(now)
}

// at returns the fleet as it stood at another time.
func (f fleet) at(now time.Time) *fleet {
	f.now, f.pace = now, newPace(f.engines, f.names, now)
	return &f
}

// judges keeps judges between calls, since each grows to some 200 KB.
var judges = sync.Pool{New: func() any { return new(judge) }}

func (f *fleet) judge() *judge {
	j := judges.Get().(*judge)
	j.now, j.pace = f.now, f.pace
	return j
}

func (j *judge) release() { judges.Put(j) }

// enginesPerWorker is how many engines make another goroutine worth starting.
const enginesPerWorker = 50

func (f *fleet) assess() Assessment {
	n := len(f.names)
	a := Assessment{Reports: make([]Report, n), Calibrations: make([]Calibration, n), Stopped: f.stop}
	judged := make([]bool, n)
	var next atomic.Int64
	work := func() {
		j := f.judge()
		defer j.release()
		for i := next.Add(1) - 1; i < int64(n); i = next.Add(1) - 1 {
			j.load(within(f.engines[f.names[i]], f.now), f.now)
			a.Reports[i], a.Calibrations[i], judged[i] = j.assess(f.names[i])
		}
	}
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0)-1, n/enginesPerWorker) {
		workers.Go(work)
	}
	work()
	workers.Wait()

	blameAgreement(a.Reports, f.days, f.now)
	for i := range a.Reports {
		r := &a.Reports[i]
		switch {
		case len(r.Findings) > 0:
			r.State = Degraded
		case judged[i] && f.stop == nil:
			r.State = Healthy
		default:
			r.State = InsufficientData
		}
		if f.stop != nil {
			r.stopped()
		}
		a.Calibrations[i].weigh(r, within(f.engines[r.Engine], f.now), f.now)
	}
	return a
}
