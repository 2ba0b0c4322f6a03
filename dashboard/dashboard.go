// Package dashboard serves read-only web pages about engines' health.
package dashboard

import (
	"html/template"
	"net/http"
	"time"

	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

// An Option configures [New].
type Option func(*handler)

// WithLabel shows a short text at the top of every page, such as "staging" or
// "simulated history". There is none by default.
func WithLabel(label string) Option { return func(h *handler) { h.label = label } }

type handler struct {
	reader *stats.Reader
	label  string
}

// New returns the dashboard of the stats that reader reads. It works at any
// path, with or without [http.StripPrefix].
func New(reader *stats.Reader, opts ...Option) http.Handler {
	h := &handler{reader: reader}
	for _, opt := range opts {
		opt(h)
	}
	return h
}

var page = template.Must(template.New("").Parse(`<!doctype html><p>{{.Label}}{{range .Reports}}<p>{{.Engine}} {{.State}}{{range .Findings}} {{.Text}}{{end}}{{end}}`))

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	result, err := h.reader.Read(r.Context(), stats.Query{Days: quality.HistoryDays, HourDays: quality.HourDays})
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	_ = page.Execute(w, struct {
		Label   string
		Reports []quality.Report
	}{h.label, quality.Check(result.Days, time.Now())})
}
