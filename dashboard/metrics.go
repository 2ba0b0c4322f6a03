package dashboard

import (
	"fmt"
	"net/http"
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
		samples := samplesOf(s)
		for _, g := range gauges {
			fmt.Fprintf(w, "# HELP otelsearch_%s %s\n# TYPE otelsearch_%[1]s gauge\n%[3]s", g.name, g.help, samples[g.name])
		}
	})
}

var gauges = []struct{ name, help string }{
	{"engine_state", "1 for the state that the engine is in, and 0 for the others."},
	{"incident_start_timestamp_seconds", "When the engine's open incident began."},
	{"incident_lost_calls", "The calls that the engine's open incident has lost."},
	{"finding_value", "The value of a signal that is worse than usual."},
	{"finding_usual", "The usual value of that signal."},
	{"finding_since_timestamp_seconds", "When the fault began."},
	{"engine_weight", "The engine's weight in ranking."},
	{"stats_stopped", "1 while no stats arrive, so that no engine can be judged."},
	{"skipped_keys", "Foreign or broken keys among the stats."},
}

// samplesOf returns the lines of each gauge.
func samplesOf(s *watch.Snapshot) map[string][]byte {
	samples := map[string][]byte{}
	add := func(gauge, format string, args ...any) {
		samples[gauge] = fmt.Appendf(samples[gauge], "otelsearch_"+gauge+format+"\n", args...)
	}
	for n, r := range s.Reports {
		engine := label(r.Engine)
		for _, state := range []quality.State{quality.Degraded, quality.Paused, quality.Healthy, quality.InsufficientData} {
			add("engine_state", `{engine="%s",state=%q} %d`, engine, state, oneIf(r.State == state))
		}
		if i := r.Current(); i != nil {
			add("incident_start_timestamp_seconds", `{engine="%s",reason=%q} %d`, engine, i.Reason, i.Start.Unix())
			add("incident_lost_calls", `{engine="%s"} %d`, engine, i.Lost)
		}
		for _, f := range r.Findings {
			add("finding_value", `{engine="%s",signal=%q} %g`, engine, f.Signal, f.Value)
			add("finding_usual", `{engine="%s",signal=%q} %g`, engine, f.Signal, f.Usual)
			add("finding_since_timestamp_seconds", `{engine="%s",signal=%q} %g`, engine, f.Signal, float64(f.Since.Unix()))
		}
		add("engine_weight", `{engine="%s"} %g`, engine, s.Calibrations[n].Weight)
	}
	add("stats_stopped", " %d", oneIf(s.Stopped != nil))
	add("skipped_keys", " %d", len(s.Problems))
	return samples
}

func oneIf(is bool) int {
	if is {
		return 1
	}
	return 0
}
