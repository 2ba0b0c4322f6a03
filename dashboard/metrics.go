package dashboard

import (
	"bufio"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/otelsearch/otelsearch/internal/printable"
	"github.com/otelsearch/otelsearch/quality"
)

var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// label returns an engine's label value, which no other engine has.
func label(r quality.Report) string {
	if strings.HasPrefix(r.Engine, `"`) { // it could be the quoted form of another name
		return labelEscaper.Replace(strconv.QuoteToGraphic(r.Engine))
	}
	return labelEscaper.Replace(printable.Text(r.Engine))
}

// MetricsHandler serves the engines' states and findings in Prometheus's text
// format, from the same reads as the pages. While Valkey cannot be read it
// answers 503, which Prometheus records as up == 0.
func (d *Dashboard) MetricsHandler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !admit(w, r) {
			return
		}
		s, err := d.cache.get(r.Context())
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		out := bufio.NewWriter(w)
		defer out.Flush()
		writeMetrics(out, s)
	})
}

func writeMetrics(w *bufio.Writer, s *snapshot) {
	gauge := func(name, help string) string {
		name = "otelsearch_" + name
		fmt.Fprintf(w, "# HELP %s %s\n# TYPE %[1]s gauge\n", name, help)
		return name
	}

	name := gauge("engine_state", "1 for the state that the engine is in, and 0 for the others.")
	for _, r := range s.reports {
		for _, state := range worstFirst {
			is := 0
			if r.State == state {
				is = 1
			}
			fmt.Fprintf(w, "%s{engine=\"%s\",state=\"%s\"} %d\n", name, label(r), state, is)
		}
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
		for _, r := range s.reports {
			for _, f := range r.Findings {
				fmt.Fprintf(w, "%s{engine=\"%s\",signal=\"%s\"} %g\n", name, label(r), f.Signal, family.value(f))
			}
		}
	}
	name = gauge("skipped_keys", "Foreign or broken keys among the stats.")
	fmt.Fprintln(w, name, len(s.Problems))
}
