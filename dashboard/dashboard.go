// Package dashboard serves read-only web pages about engines' health: an
// overview with the degraded engines first, and a page of charts for each one.
//
// The pages load nothing else, from anywhere. They have no login, so mount them
// behind yours.
package dashboard

import (
	"bytes"
	"fmt"
	"net/http"
	"time"

	"github.com/otelsearch/otelsearch/stats"
)

// An Option configures [New].
type Option func(*Dashboard)

// WithLabel shows a short text at the top of every page, such as "staging" or
// "simulated history". There is none by default.
func WithLabel(label string) Option { return func(d *Dashboard) { d.label = label } }

// A Dashboard is an [http.Handler]. It reads Valkey only while it has visitors,
// who share each read, so it needs no closing.
type Dashboard struct {
	label string
	cache *cache
}

// New returns the dashboard of the stats that reader reads. It works at any
// path, with or without [http.StripPrefix], as its pages differ only in their
// query.
func New(reader *stats.Reader, opts ...Option) *Dashboard {
	d := &Dashboard{cache: &cache{reader: reader}}
	for _, opt := range opts {
		opt(d)
	}
	return d
}

// A page is what the templates draw: Overview, Engine or a Notice.
type page struct {
	Title, Label string
	Updated      time.Time
	Problems     []stats.Problem // the first few
	NumProblems  int

	Overview *overview
	Engine   *enginePage
	Notice   string
}

// admit refuses any method but GET and HEAD, and sets the headers that pages
// and metrics share.
func admit(w http.ResponseWriter, r *http.Request) bool {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "the dashboard is read-only", http.StatusMethodNotAllowed)
		return false
	}
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	return true
}

// ServeHTTP serves the overview, or with ?engine=NAME an engine's page. While
// Valkey cannot be read it answers 503.
func (d *Dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !admit(w, r) {
		return
	}
	p, status := d.page(r)
	p.Label = d.label
	var body bytes.Buffer
	if err := templates.ExecuteTemplate(&body, "page", p); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", securityPolicy)
	w.Header().Set("Referrer-Policy", "no-referrer")
	w.WriteHeader(status)
	_, _ = body.WriteTo(w) // the visitor has left
}

func (d *Dashboard) page(r *http.Request) (p page, status int) {
	s, err := d.cache.get(r.Context())
	if err != nil {
		return page{Title: "Cannot read the stats", Notice: err.Error()}, http.StatusServiceUnavailable
	}
	const maxProblems = 5
	p = page{Updated: s.now, Problems: s.Problems[:min(maxProblems, len(s.Problems))], NumProblems: len(s.Problems)}

	query := r.URL.Query()
	if !query.Has("engine") {
		p.Overview = newOverview(s, query)
		p.Title = p.Overview.headline()
		return p, http.StatusOK
	}
	report, known := s.report(query.Get("engine"))
	if !known {
		p.Title, p.Notice = "No such engine", fmt.Sprintf("There are no stats for %.200q in the last %d days.", query.Get("engine"), keptDays)
		return p, http.StatusNotFound
	}
	days, ok := parseRange(query.Get("days"))
	if !ok {
		p.Title, p.Notice = "No such range", fmt.Sprintf("The number of days must be from 1 to %d.", keptDays)
		return p, http.StatusBadRequest
	}
	p.Title, p.Engine = report.Engine, newEnginePage(s, report, days)
	return p, http.StatusOK
}
