package quality_test

import (
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/internal/testkit/simulate"
	"github.com/otelsearch/otelsearch/quality"
)

// A habit changes an engine at some hours of its users' clock.
type habit struct {
	when   func(time.Time) bool
	change func(*profile)
}

func atNight(t time.Time) bool   { return t.Hour() >= 22 || t.Hour() < 6 }
func atWeekend(t time.Time) bool { return t.Weekday()%6 == 0 }

var habits = map[string]habit{
	"office": {func(t time.Time) bool { return atWeekend(t) || t.Hour() < 8 || t.Hour() >= 18 },
		func(p *profile) { p.CallsPerHour, p.Results, p.Empty = p.CallsPerHour/20, 7.5, 0.15 }},
	"night bots":   {atNight, func(p *profile) { p.Results, p.Score, p.Empty, p.OffTopic = 7, 1.4, 0.3, 0.1 }},
	"night errors": {atNight, func(p *profile) { p.Errors = 0.1 }},
	"batch job": {func(t time.Time) bool { return t.Hour() == 2 || t.Hour() == 3 },
		func(p *profile) { p.CallsPerHour, p.Latency = 3*p.CallsPerHour, 2*p.Latency }},
	"weekend lull": {atWeekend, func(p *profile) { p.CallsPerHour, p.Score, p.Errors, p.Empty = p.CallsPerHour/3, 1.4, 0.1, 0.2 }},
}

// faults returns the habit of an engine whose users are in born's time zone.
func (h habit) faults(born, end time.Time) []simulate.Fault {
	faults := []simulate.Fault{newFrom(born)}
	for at := born; at.Before(end); at = at.Add(hour) {
		if last := &faults[len(faults)-1]; h.when(at) && len(faults) > 1 && last.Until.Equal(at) {
			last.Until = at.Add(hour)
		} else if h.when(at) {
			faults = append(faults, simulate.Fault{From: at, Until: at.Add(hour), Change: h.change})
		}
	}
	return faults
}

func TestSuddenHabitsOfANewEngineRaiseNoAlarmInAnyTimeZone(t *testing.T) {
	for name, h := range habits {
		for _, offset := range []time.Duration{0, 9 * hour, -8 * hour, 5*hour + 30*minute} {
			born := midnight.Add(10*hour - offset).In(time.FixedZone("", int(offset.Seconds())))
			fleet := calm(200, h.faults(born, born.Add(6*day))...)
			for after := 13 * hour; after < 6*day; after += 14 * hour {
				now := born.Add(after).UTC()
				if a := quality.Assess(fleet.Days(now, 7), now); a.Stopped != nil || len(a.Reports[0].Incidents) > 0 {
					t.Errorf("%s, %v from UTC, after %v: got %+v, %+v", name, offset, after, a.Stopped, a.Reports[0].Incidents)
					break
				}
			}
		}
	}
}

func TestNewEnginesFaultIsFoundIfGrossOrAtAKnownHour(t *testing.T) {
	for signal, c := range map[quality.Signal]struct{ mild, gross func(*profile) }{
		quality.Results: {func(p *profile) { p.Results *= 0.7 }, func(p *profile) { p.Results *= 0.4 }},
		quality.Latency: {func(p *profile) { p.Latency *= 2 }, func(p *profile) { p.Latency *= 4 }},
		quality.Errors:  {func(p *profile) { p.Errors = 0.15 }, func(p *profile) { p.Errors = 0.3 }},
		quality.Empty:   {func(p *profile) { p.Empty = 0.3 }, func(p *profile) { p.Empty = 0.6 }},
	} {
		for after, change := range map[time.Duration]func(*profile){30 * minute: c.mild, 14 * hour: c.gross, 26 * hour: c.mild, 3 * day: c.gross} {
			now := noon.Add(after + hour)
			fleet := calm(600, newFrom(noon), simulate.Fault{From: noon.Add(after), Change: change})
			expect(t, fleet.Days(now, 5), now, quality.Degraded, signal)
		}
	}
}

func TestOutageOnAFirstNightIsFoundWithin15Seconds(t *testing.T) {
	for _, outage := range []func(script, time.Duration, time.Duration, call) script{script.gated, script.with} {
		for at := 11 * hour; at < 11*hour+minute; at += 4 * second {
			outage(everyday, at, minute, serverError).want(t, at+15*second, quality.Degraded, 1)
		}
	}
}
