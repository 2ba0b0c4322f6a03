package main

import (
	"math"
	"math/rand/v2"
	"time"
)

const spikyHours = 30 * 24

// spikySeries makes up hourly latencies that are as unruly as real ones: they
// wander, follow the time of day, and spike without it being an incident.
func spikySeries(seed uint64, n int) [][]reading {
	rng := rand.New(rand.NewPCG(seed, 1))
	between := func(lo, hi float64) float64 { return lo * math.Pow(hi/lo, rng.Float64()) }
	all := make([][]reading, n)
	for i := range all {
		var (
			level, rhythm     = between(20, 2000), between(0.02, 0.3)
			noise, memory     = between(0.04, 0.3), 0.8 * rng.Float64()
			spikes, spikeSize = between(0.005, 0.08), between(0.2, 0.6)
			wander            float64
		)
		for hour := range spikyHours {
			wander = memory*wander + noise*math.Sqrt(1-memory*memory)*rng.NormFloat64()
			excess := wander + rhythm*math.Sin(2*math.Pi*float64(hour)/24)
			if rng.Float64() < spikes {
				excess += spikeSize * rng.ExpFloat64()
			}
			all[i] = append(all[i], reading{start: trial.Add(time.Duration(hour) * time.Hour), latency: level * math.Exp(excess)})
		}

		// One incident is an hour at 3 to 7 times the usual, and one 6 to 24 hours at 2 to 4.
		for _, incident := range []struct{ hours, factor float64 }{{1, between(3, 7)}, {between(6, 24), between(2, 4)}} {
			from := warmUp + rng.IntN(spikyHours-warmUp-24)
			for hour := from; hour < from+int(incident.hours); hour++ {
				all[i][hour].latency *= incident.factor
				all[i][hour].incident = true
			}
		}
	}
	return all
}
