package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/otelsearch/otelsearch/internal/testkit/simulate"
	"github.com/otelsearch/otelsearch/quality"
)

// The trial week follows each fleet's history.
var trial = time.Date(2026, time.June, 1, 0, 0, 0, 0, time.UTC)

const trialDays = 7

// A shape is a kind of fleet: how it differs from the standard one.
type shape struct {
	name    string
	history int // days
	fleet   func(*simulate.Fleet)
	profile func(*simulate.Profile)
}

var shapes = []shape{
	{name: "Standard", history: 41},
	{name: "10% noise", history: 41, fleet: func(f *simulate.Fleet) { f.Noise = 0.1 }},
	{name: "90% empty", history: 41, profile: func(p *simulate.Profile) { p.Empty = 0.9 }},
	{name: "Strong rhythms", history: 41, fleet: func(f *simulate.Fleet) { f.Weekly, f.Daily = 0.25, 0.2 }},
	{name: "Two weeks old", history: 14},
	{name: "Slow timeouts", history: 41, profile: func(p *simulate.Profile) { p.Errors, p.Timeouts = 0.01, 0.01 }},
	{name: "10% hourly noise", history: 41, fleet: func(f *simulate.Fleet) { f.Hourly = 0.1 }},
	{name: "A tenth of the calls", history: 41, profile: func(p *simulate.Profile) { p.CallsPerHour /= 10 }},
	{name: "First week", history: 0},
	{name: "5 × the calls", history: 41, profile: func(p *simulate.Profile) { p.CallsPerHour *= 5 }},
}

// A fault counts as caught only by a finding on its own signal.
type fault struct {
	name        string
	signal      quality.Signal
	change      func(*simulate.Profile)
	needsDetail bool
}

var faults = []fault{
	{"Results −30%", quality.Results, func(p *simulate.Profile) { p.Results *= 0.7 }, false},
	{"Score −30%", quality.Score, func(p *simulate.Profile) { p.Score *= 0.7 }, false},
	{"Latency × 2", quality.Latency, func(p *simulate.Profile) { p.Latency *= 2 }, false},
	{"Errors 15%", quality.Errors, func(p *simulate.Profile) { p.Errors += 0.13 }, false},
	{"Empty +25", quality.Empty, func(p *simulate.Profile) { p.Empty = min(1, p.Empty+0.25) }, true},
	{"Off topic +25", quality.OffTopic, func(p *simulate.Profile) { p.OffTopic += 0.25 }, true},
}

func evaluateFleets(w io.Writer, seed uint64, engines int, only string, interval time.Duration) {
	for _, detail := range []bool{false, true} {
		header, rule := "| Six fields, first day |", "|---|"
		if detail {
			header = "| Detail, two hours |"
		}
		faults := slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return f.needsDetail && !detail })
		for _, f := range faults {
			header, rule = header+" "+f.name+" |", rule+"--:|"
		}
		fmt.Fprintf(w, "%s False alarms |\n%s--:|\n", header, rule)
		for _, s := range shapes {
			if !slices.ContainsFunc(strings.Split(only, ","), func(part string) bool { return strings.Contains(s.name, part) }) {
				continue
			}
			e := newExperiment(s, seed, engines, detail)
			fmt.Fprintf(w, "| %s |", s.name)
			for _, f := range faults {
				fmt.Fprintf(w, " %.1f%% |", 100*e.caught(f))
			}
			fmt.Fprintf(w, " %.2f |\n", 100*e.falseAlarms(interval))
		}
		fmt.Fprintln(w)
	}
}
