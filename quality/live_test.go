package quality_test

import (
	"math/rand/v2"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/stats"
)

// A call adds itself to counts. Unlike the simulator's, these can change within a minute.
type call func(*stats.Counts)

func answered(c *stats.Counts) {
	c.ByStatus[engine.StatusOK]++
	c.Results, c.Score, c.LatencyMicros = c.Results+10, c.Score+2000, c.LatencyMicros+200_000
}

func empty(c *stats.Counts) {
	c.ByStatus[engine.StatusOK]++
	c.Empty, c.LatencyMicros = c.Empty+1, c.LatencyMicros+200_000
}

func offTopic(c *stats.Counts) { answered(c); c.OffTopic++ }

func canceled(c *stats.Counts) { c.ByStatus[engine.StatusCanceled]++; c.LatencyMicros += 120_000 }

func paused(c *stats.Counts) { c.Refused[engine.CauseSuspended]++; c.Paused++ }

func limited(c *stats.Counts) { c.ByStatus[engine.StatusRateLimited]++ }

func unasked(*stats.Counts) {}

func failed(r engine.Reason) call {
	return func(c *stats.Counts) { c.ByStatus[r.Status()]++; c.ByReason[r]++ }
}

func refused(cause engine.Cause) call { return func(c *stats.Counts) { c.Refused[cause]++ } }

// mix returns a call that is a with a chance, and otherwise b. Each replay draws anew.
func mix(chance float64, a, b call) call {
	return func(c *stats.Counts) {
		if dice.Float64() < chance {
			a(c)
		} else {
			b(c)
		}
	}
}

var dice *rand.Rand

// A phase is the calls from an offset on, until the next phase.
type phase struct {
	from time.Duration
	call call
}

// A script is one engine's calls from noon on.
type script struct {
	name      string
	perSecond float64
	phases    []phase
}

func play(phases ...phase) script { return script{"a", 3, phases} }

// with returns s with a call for some time, after which the phase before goes on.
func (s script) with(from, length time.Duration, c call) script {
	s.phases = append(s.phases[:len(s.phases):len(s.phases)], phase{from, c}, phase{from + length, s.phases[0].call})
	return s
}

// gated is with for an outage behind the gate: five failures, then a trial call in thirty.
func (s script) gated(from, length time.Duration, failure call) script {
	opened := time.Duration(5 / s.perSecond * float64(time.Second))
	s.phases = append(s.phases[:len(s.phases):len(s.phases)], phase{from, failure})
	return s.with(from+opened, length-opened, mix(1.0/30, failure, refused(engine.CauseSuspended)))
}

// until returns the days that are stored some time after noon, and that time.
func (s script) until(after time.Duration) (days []stats.Day, now time.Time) {
	dice, now = rand.New(rand.NewPCG(1, 2)), noon.Add(after)
	at := 0
	for offset := time.Duration(0); offset < after; offset += time.Duration(float64(time.Second)/s.perSecond) + 1 {
		for at+1 < len(s.phases) && s.phases[at+1].from <= offset {
			at++
		}
		var c stats.Counts
		if s.phases[at].call(&c); c == (stats.Counts{}) {
			continue
		}
		t := noon.Add(offset)
		if n := len(days); n == 0 || t.Sub(days[n-1].Start) >= day {
			days = append(days, stats.Day{Engine: s.name, Start: t.Truncate(day), Detail: &stats.Detail{}})
		}
		d := days[len(days)-1].Detail
		if n := len(d.Hours); n == 0 || t.Sub(d.Hours[n-1].Start) >= time.Hour {
			d.Hours = append(d.Hours, stats.Hour{Start: t.Truncate(time.Hour)})
		}
		d.Add(&c)
		d.Hours[len(d.Hours)-1].Add(&c)
		days[len(days)-1].Queries = d.Calls()
		if minute := t.Truncate(time.Minute); now.Sub(minute) <= 3*time.Hour {
			if n := len(d.Minutes); n == 0 || !d.Minutes[n-1].Start.Equal(minute) {
				d.Minutes = append(d.Minutes, stats.Minute{Start: minute})
			}
			d.Minutes[len(d.Minutes)-1].Add(&c)
		}
	}
	return days, now
}
