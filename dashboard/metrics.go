package dashboard

import (
	"bufio"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/otelsearch/otelsearch/internal/printable"
	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/watch"
)

var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// label returns the escaped label value of an engine. No two engines share one.
func label(engine string) string {
	if strings.HasPrefix(engine, `"`) { // it could be the quoted form of another name
		return labelEscaper.Replace(strconv.QuoteToGraphic(engine))
	}
	return labelEscaper.Replace(printable.Text(engine))
}

// MetricsHandler serves the engines' states and open incidents in Prometheus's
// text format, from the same reads as the pages. While Valkey cannot be read it
// answers 503, which Prometheus records as up == 0.
func (d *Dashboard) MetricsHandler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !admit(w, r) {
			return
		}
		if d.reader == nil {
			http.Error(w, needsValkey, http.StatusServiceUnavailable)
			return
		}
		s, err := d.watcher.Wait(r.Context())
		if err == nil {
			err = s.Err
		}
		if err != nil {
			http.Error(w, "cannot read the stats from Valkey: "+err.Error(), http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		out := bufio.NewWriter(w)
		defer out.Flush()
		writeMetrics(out, s)
	})
}

func writeMetrics(w *bufio.Writer, s *watch.Snapshot) {
	gauge := func(name, help string) string {
		name = "otelsearch_" + name
		fmt.Fprintf(w, "# HELP %s %s\n# TYPE %[1]s gauge\n", name, help)
		return name
	}

	name := gauge("engine_state", "1 for the state that the engine is in, and 0 for the others.")
	for _, r := range s.Reports {
		for _, state := range []quality.State{quality.Degraded, quality.Paused, quality.Healthy, quality.InsufficientData} {
			fmt.Fprintf(w, "%s{engine=\"%s\",state=\"%s\"} %d\n", name, label(r.Engine), state, oneIf(r.State == state))
		}
	}
	incidents := slices.DeleteFunc(s.Incidents(s.Time), func(i quality.Incident) bool { return !i.Open() })
	name = gauge("incident_start_timestamp_seconds", "When the engine's open incident began.")
	for _, i := range incidents {
		fmt.Fprintf(w, "%s{engine=\"%s\",reason=%q} %d\n", name, label(i.Engine), i.Reason, i.Start.Unix())
	}
	name = gauge("incident_lost_calls", "The calls that the engine's open incident has lost.")
	for _, i := range incidents {
		fmt.Fprintf(w, "%s{engine=\"%s\"} %d\n", name, label(i.Engine), i.Lost)
	}
	for _, family := range []struct {
		name, help string
		value      func(quality.Finding) float64
	}{
		{"finding_value", "The value of a signal that is worse than usual.", func(f quality.Finding) float64 { return f.Value }},
		{"finding_usual", "The usual value of that signal.", func(f quality.Finding) float64 { return f.Usual }},
		{"finding_since_timestamp_seconds", "When the fault began.", func(f quality.Finding) float64 { return float64(f.Since.Unix()) }},
	} {
		name := gauge(family.name, family.help)
		for _, r := range s.Reports {
			for _, f := range r.Findings {
				fmt.Fprintf(w, "%s{engine=\"%s\",signal=\"%s\"} %g\n", name, label(r.Engine), f.Signal, family.value(f))
			}
		}
	}
	name = gauge("engine_weight", "The engine's weight in ranking.")
	for _, c := range s.Calibrations {
		fmt.Fprintf(w, "%s{engine=\"%s\"} %g\n", name, label(c.Engine), c.Weight)
	}
	name = gauge("stats_stopped", "1 while no stats arrive, so that no engine can be judged.")
	fmt.Fprintln(w, name, oneIf(s.Stopped != nil))
	name = gauge("skipped_keys", "Foreign or broken keys among the stats.")
	fmt.Fprintln(w, name, len(s.Problems))
}

func oneIf(is bool) int {
	if is {
		return 1
	}
	return 0
}
