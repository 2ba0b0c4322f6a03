package fusion

import (
	"flag"
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

var (
	perMinute = flag.Int("rate", 10, "searches a minute, in TestAgreement")
	faults    = flag.String("faults", "", "simulate only the faults whose name matches this `regexp`")
	healthy   = flag.Int("healthy", 500, "searches before the fault, in TestAgreement")
)

// A fault has to be found within soon searches, and wrong blame is watched for during all of watched.
const soon, watched = 50, 200

// A tally counts the trials of one row of the table.
type tally struct{ trials, found, foundLate, unjudged, wrong int }

// TestAgreement prints how often a fault is found, by the victim's usual share,
// and how often any other engine is blamed.
func TestAgreement(t *testing.T) {
	all := collections(t)
	fmt.Printf("\n| Fault | Usual share | Trials | Found within %d | Within %d | Else not judged | Another blamed |\n|---|---|--:|--:|--:|--:|--:|\n", soon, watched)
	for _, fault := range []struct {
		name  string
		apply func(*trial) run
	}{
		{"junk", (*trial).junk},
		{"frozen", (*trial).frozen},
		{"down", func(*trial) run { return nil }},
		{"none", func(tr *trial) run { return tr.systems[tr.victim] }},
	} {
		wanted, err := regexp.MatchString(*faults, fault.name)
		if check(t, err); !wanted {
			continue
		}
		bands := []string{"0.2 or more", "0.05 to 0.2", "under 0.05"}
		var tallies [3]tally
		for _, c := range all {
			for n := range *trials {
				tr := newTrial(c, n)
				tr.watch(t, fault.apply(tr), &tallies)
			}
		}
		for i, n := range tallies {
			percent := func(k int) float64 { return 100 * float64(k) / float64(max(n.trials, 1)) }
			fmt.Printf("| %s | %s | %d | %.1f%% | %.1f%% | %.1f%% | %.1f%% |\n", fault.name, bands[i], n.trials,
				percent(n.found), percent(n.found+n.foundLate), percent(n.unjudged), percent(n.wrong))
		}
	}
}

// watch replaces the victim after some healthy searches, and checks every minute.
func (tr *trial) watch(t *testing.T, faulty run, tallies *[3]tally) {
	reader := sdkmetric.NewManualReader(sdkmetric.WithTemporalitySelector(sdkmetric.DeltaTemporalitySelector))
	group := tr.group(t, sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)))
	h := history{now: time.Date(2027, 1, 4, 1, 0, 0, 0, time.UTC)}
	minute := func() {
		for range *perMinute {
			search(t, group, tr.pick(tr.queries), depth)
		}
		h.addMinute(t, reader)
	}
	for range *healthy / *perMinute {
		minute()
	}
	victim := name(tr.victim)
	usual, _ := quality.Agreement.Of(&h.today(victim).Detail.Counts)
	tr.systems[tr.victim] = faulty

	foundAfter, unjudged, wrong := 0, false, false
	for n := *perMinute; n <= watched; n += *perMinute {
		minute()
		for _, r := range quality.Check(h.days, h.now.Add(-time.Second)) {
			blamed := slices.ContainsFunc(r.Findings, func(f quality.Finding) bool { return f.Signal == quality.Agreement })
			if r.Engine != victim {
				wrong = wrong || blamed
				continue
			}
			unjudged = slices.ContainsFunc(r.Unjudged, func(u quality.Unjudged) bool { return u.Signal == quality.Agreement })
			if blamed && foundAfter == 0 {
				foundAfter = n
			}
		}
	}

	n := &tallies[2]
	if usual >= 0.2 {
		n = &tallies[0]
	} else if usual >= 0.05 {
		n = &tallies[1]
	}
	n.trials++
	switch {
	case foundAfter > soon:
		n.foundLate++
	case foundAfter > 0:
		n.found++
	case unjudged:
		n.unjudged++
	}
	if wrong {
		n.wrong++
	}
}

// A history stands in for Valkey, whose clock cannot be simulated. It keeps the
// calls and the agreement that the instruments report, within one day.
type history struct {
	now  time.Time
	days []stats.Day
}

func (h *history) today(name string) *stats.Day {
	i := slices.IndexFunc(h.days, func(d stats.Day) bool { return d.Engine == name })
	if i < 0 {
		i, h.days = len(h.days), append(h.days, stats.Day{Engine: name, Start: h.now.Truncate(24 * time.Hour), Detail: &stats.Detail{}})
	}
	return &h.days[i]
}

func (h *history) addMinute(t *testing.T, reader sdkmetric.Reader) {
	for name, counts := range collect(t, reader) {
		day := h.today(name)
		day.Queries += counts.Calls()
		day.Errors += counts.ByStatus[engine.StatusError]
		d, hour := day.Detail, h.now.Truncate(time.Hour)
		d.Add(counts)
		d.Minutes = append(d.Minutes[max(0, len(d.Minutes)-179):], stats.Minute{Start: h.now, Counts: *counts})
		if len(d.Hours) == 0 || d.Hours[len(d.Hours)-1].Start != hour {
			d.Hours = append(d.Hours, stats.Hour{Start: hour})
		}
		d.Hours[len(d.Hours)-1].Add(counts)
	}
	h.now = h.now.Add(time.Minute)
}

func collect(t *testing.T, reader sdkmetric.Reader) map[string]*stats.Counts {
	var data metricdata.ResourceMetrics
	check(t, reader.Collect(t.Context(), &data))
	all := map[string]*stats.Counts{}
	for _, scope := range data.ScopeMetrics {
		for _, m := range scope.Metrics {
			sum, _ := m.Data.(metricdata.Sum[int64])
			for _, p := range sum.DataPoints {
				name, _ := p.Attributes.Value("search.engine.name")
				if all[name.AsString()] == nil {
					all[name.AsString()] = &stats.Counts{}
				}
				status, _ := p.Attributes.Value("search.status")
				kind, _ := p.Attributes.Value("search.agreement")
				switch c := all[name.AsString()]; m.Name + " " + status.AsString() + kind.AsString() {
				case "search.engine.calls ok":
					c.ByStatus[engine.StatusOK] = p.Value
				case "search.engine.calls error":
					c.ByStatus[engine.StatusError] = p.Value
				case "search.engine.agreement compared":
					c.Compared = p.Value
				case "search.engine.agreement agreed":
					c.Agreed = p.Value
				}
			}
		}
	}
	return all
}
