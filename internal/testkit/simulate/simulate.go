// Package simulate makes up engines' stats from a seed, for tests, the
// evaluation of package quality and the example's demo.
package simulate

import (
	"hash/fnv"
	"math"
	"math/rand/v2"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/stats"
)

// A Profile is how an engine behaves on average.
type Profile struct {
	CallsPerHour float64
	Results      float64       // per answer that is not empty
	Score        float64       // of an answer that is not empty
	Latency      time.Duration // of a call that does not time out

	// Shares of all calls, which are drawn first and do not vary from day to day.
	Refused, Canceled, Shed, BadRequests float64

	Errors, Timeouts, RateLimited, Blocked float64 // shares of the other calls
	Empty, OffTopic, Partial               float64 // shares of answers

	// Agreement is the share of an answer's top ten that peers return too. At
	// zero nothing is compared.
	Agreement float64

	Cause  engine.Cause  // of the refusals
	Reason engine.Reason // of the errors
}

// An Engine is a Profile with a name and, perhaps, faults.
type Engine struct {
	Name string
	Profile
	Faults    []Fault
	SixFields bool // leave out the detail, as the Python tracker does
}

// A Fault changes an engine's profile in the minutes that start in [From, Until).
// A zero Until means that it lasts.
type Fault struct {
	From, Until time.Time
	Change      func(*Profile)
}

// A Fleet is engines that share a server. Noise and rhythms are fractions of
// each figure: 0.05 is 5%.
type Fleet struct {
	Seed    uint64
	Engines []Engine
	Noise   float64         // each figure's deviation from day to day
	Hourly  float64         // and from hour to hour
	Weekly  float64         // how far each figure moves at weekends; traffic falls three times as far
	Daily   float64         // how far each figure swings over a day; traffic swings three times as far
	Buckets []time.Duration // latency buckets' upper bounds, ascending; none gives no buckets

	// Even takes chance out of the calls, so that it raises no false alarm. Tests that
	// end their history at the real time need that.
	Even bool
}

// NewFleet returns a fleet with 5% noise, a 10% weekly and a 5% daily rhythm.
func NewFleet(seed uint64, engines ...Engine) Fleet {
	return Fleet{Seed: seed, Engines: engines, Noise: 0.05, Weekly: 0.1, Daily: 0.05}
}

// Days returns each engine's stats for the n days that end with now's, in
// now's time zone. An engine's calls depend only on the seed, its name, its
// profile and their time, so a later now adds calls and changes none.
func (f Fleet) Days(now time.Time, n int) []stats.Day {
	days := make([]stats.Day, 0, n*len(f.Engines))
	y, m, d := now.Add(-1).Date()
	calendar := store.Layout{Location: now.Location()}
	for _, e := range f.Engines {
		for back := n - 1; back >= 0; back-- {
			if day := f.day(e, calendar.Date(y, m, d-back), now); day.Queries > 0 || day.Detail != nil && len(day.Detail.Hours) > 0 {
				days = append(days, day)
			}
		}
	}
	return days
}

func (f Fleet) day(e Engine, start, now time.Time) stats.Day {
	// Each engine leans its own way at weekends and at night.
	lean, rng := f.rand(e.Name, 0), f.rand(e.Name, start.Unix())
	var ofDay, swing factors
	for i := range ofDay {
		weekly := math.Copysign(f.Weekly, lean.NormFloat64())
		swing[i] = math.Copysign(f.Daily, lean.NormFloat64())
		if i == traffic {
			weekly, swing[i] = -3*f.Weekly, 3*f.Daily
		}
		ofDay[i] = math.Exp(f.Noise * rng.NormFloat64())
		if wd := start.Weekday(); wd == time.Saturday || wd == time.Sunday {
			ofDay[i] *= 1 + weekly
		}
	}

	t := newTally(f.Buckets, now.Add(-store.KeptMinutes*time.Minute))
	for hour, end := start, (store.Layout{Location: start.Location()}).NextDay(start); hour.Before(end) && hour.Before(now); hour = hour.Add(time.Hour) {
		by, rng := ofDay, f.rand(e.Name, hour.Unix()+1)
		for i := range by {
			by[i] *= 1 + swing[i]*math.Cos(2*math.Pi*float64(hour.Hour()-14)/24)
			by[i] *= math.Exp(f.Hourly * rng.NormFloat64())
		}
		if f.Even {
			e.addHour(t, hour, now, by, &evenSource{call: rng.IntN(1 << 20)})
		} else {
			e.addHour(t, hour, now, by, rng)
		}
	}
	day := t.day(e.Name, start)
	if e.SixFields {
		day.Detail = nil
	}
	return day
}

func (f Fleet) rand(engine string, stream int64) *rand.Rand {
	h := fnv.New64a()
	h.Write([]byte(engine))
	// PCG's first outputs are alike for seeds that are alike, so mix them.
	mix := rand.NewPCG(f.Seed^h.Sum64(), uint64(stream)*0x9e3779b97f4a7c15)
	return rand.New(rand.NewPCG(mix.Uint64(), mix.Uint64()))
}

// addHour draws an hour's calls up to now. Random ones arrive as a Poisson process.
func (e *Engine) addHour(t *tally, hour, now time.Time, by factors, rng source) {
	p, next, left := e.times(by), rng.ExpFloat64(), now.Sub(hour).Minutes()
	for i := range time.Duration(60) {
		minute := hour.Add(i * time.Minute)
		if len(e.Faults) > 0 {
			p = e.at(minute).times(by)
		}
		due := p.CallsPerHour / 60 * min(max(left-float64(i), 0), 1)
		if next < due {
			var counts stats.Counts
			for ; next < due; next += rng.ExpFloat64() {
				t.addCall(&counts, &p, rng)
			}
			t.addMinute(hour, minute, &counts)
		}
		next -= due
	}
}

// at returns the profile with the faults of that minute.
func (e *Engine) at(minute time.Time) Profile {
	p := e.Profile
	for _, f := range e.Faults {
		if !minute.Before(f.From) && (f.Until.IsZero() || minute.Before(f.Until)) {
			f.Change(&p)
		}
	}
	return p
}

// factors multiply a profile's figures.
type factors [6]float64

const (
	traffic = iota
	results
	score
	latency
	failures
	misses
)

func (p Profile) times(by factors) Profile {
	p.CallsPerHour *= by[traffic]
	p.Results *= by[results]
	p.Score *= by[score]
	p.Latency = time.Duration(float64(p.Latency) * by[latency])
	for _, share := range []*float64{&p.Errors, &p.Timeouts, &p.RateLimited, &p.Blocked} {
		*share = timesOdds(*share, by[failures])
	}
	p.Empty, p.OffTopic = timesOdds(p.Empty, by[misses]), timesOdds(p.OffTopic, by[misses])
	return p
}

// timesOdds scales a share's odds, which keeps it between 0 and 1.
func timesOdds(share, factor float64) float64 {
	return share * factor / (1 - share + share*factor)
}
