// Package dashboard serves read-only web pages about engines' health: an
// overview of who is answering now, and a page of charts for each engine.
//
// The pages load nothing else, from anywhere. They have no login, so mount them
// behind yours.
package dashboard

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/otelsearch/otelsearch/internal/arg"
	"github.com/otelsearch/otelsearch/stats"
	"github.com/otelsearch/otelsearch/watch"
)

// freshFor is how long visitors share one read. It is less than the time between
// an open page's requests, so that each of those shows something new.
const freshFor = 2 * time.Second

// An Option configures [New].
type Option func(*Dashboard)

// WithLabel shows a short text at the top of every page, such as "staging" or
// "simulated history". There is none by default.
func WithLabel(label string) Option { return func(d *Dashboard) { d.label = label } }

// WithHome puts a link at the top of every page, back to the site that the
// dashboard is mounted in. There is none by default.
func WithHome(text, url string) Option {
	if text == "" || url == "" {
		panic("dashboard: the link home needs a text and a URL")
	}
	return func(d *Dashboard) { d.home = link{text, url} }
}

// WithWatcher shows the verdicts and weights of the caller's watcher, which must
// watch the same reader. By default the dashboard reads for itself, and only
// while it has visitors.
func WithWatcher(w *watch.Watcher) Option {
	if w == nil {
		panic("dashboard: the watcher is nil")
	}
	return func(d *Dashboard) { d.watcher = w }
}

// A Dashboard is an [http.Handler]. It needs no closing.
type Dashboard struct {
	label   string
	home    link
	reader  *stats.Reader
	watcher *watch.Watcher
	latest  atomic.Pointer[view]
}

// New returns the dashboard of the stats that reader reads. It works at any
// path, with or without [http.StripPrefix], as its pages differ only in their
// query. It panics if reader or an option is nil.
func New(reader *stats.Reader, opts ...Option) *Dashboard {
	if reader == nil {
		panic("dashboard: the reader is nil")
	}
	d := Placeholder(opts...)
	d.reader = reader
	if d.watcher == nil {
		quiet := slog.New(slog.DiscardHandler) // the pages say what has failed
		d.watcher = watch.New(reader, watch.OnDemand(), watch.WithInterval(freshFor), watch.WithLogger(quiet))
	}
	return d
}

// Placeholder returns a dashboard for a server that has no Valkey. Its pages and
// metrics answer 503, and say what they need. It panics if an option is nil.
func Placeholder(opts ...Option) *Dashboard {
	d := new(Dashboard)
	if err := arg.Apply(d, opts); err != nil {
		panic("dashboard: " + err.Error())
	}
	return d
}

const needsValkey = "The dashboard reads the engines’ stats from Valkey or Redis, and this server has none. " +
	"Set VALKEY_URL, for example to valkey://localhost:6379, and restart the server. Searches work without it."

type link struct{ Text, URL string }

// A page is what the templates draw: Overview, Engine or a Message.
type page struct {
	Title, Label string
	Home         link
	Updated      time.Time
	Notice       string          // why the page cannot be trusted; it stays in view
	Problems     []stats.Problem // the first few
	NumProblems  int64

	Overview *overview
	Engine   *enginePage
	Message  string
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
// Valkey cannot be read it answers 503, with the last verdicts under a notice.
func (d *Dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !admit(w, r) {
		return
	}
	p, status := d.page(r)
	p.Label, p.Home = d.label, d.home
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
	if d.reader == nil {
		return page{Title: "The dashboard needs Valkey", Message: needsValkey}, http.StatusServiceUnavailable
	}
	v, err := d.view(r.Context())
	if err != nil {
		return unreadable(page{}, err, time.Time{})
	}
	if !v.Time.IsZero() {
		p, status = d.content(r, v)
	}
	if v.Err != nil {
		return unreadable(p, v.Err, v.FailingSince)
	}
	if v.Stopped != nil {
		p.Notice = v.Stopped.Text + " The servers that write them have stopped, or cannot reach Valkey."
	}
	return p, status
}

// unreadable marks p, which holds the last verdicts if there are any, as out of date.
func unreadable(p page, err error, since time.Time) (page, int) {
	p.Title, p.Notice = "Cannot read the stats", "The stats cannot be read from Valkey"
	if !since.IsZero() {
		p.Notice += " since " + clock(since, time.Now())
	}
	if p.Updated.IsZero() {
		p.Message = "This page will fill once they can."
	} else {
		p.Notice += ", so this page is out of date"
	}
	p.Notice += ". Searches are not affected. The cause: " + err.Error()
	return p, http.StatusServiceUnavailable
}

func (d *Dashboard) content(r *http.Request, v *view) (p page, status int) {
	const maxProblems = 5
	p = page{Updated: v.Time, Problems: v.Problems[:min(maxProblems, len(v.Problems))], NumProblems: int64(len(v.Problems))}

	query := r.URL.Query()
	if !query.Has("engine") {
		p.Overview = newOverview(v, query)
		p.Title = p.Overview.Headline
		return p, http.StatusOK
	}
	period, ok := parsePeriod(query, v.Time)
	if !ok {
		p.Title, p.Message = "No such range", fmt.Sprintf("The number of days must be from 1 to %d.", maxDays)
		return p, http.StatusBadRequest
	}
	name := query.Get("engine")
	e, charts, err := d.history(r.Context(), v, name, period)
	switch {
	case err != nil:
		return unreadable(page{}, err, time.Time{})
	case len(e.Days) == 0:
		p.Title, p.Message = "No such engine", fmt.Sprintf("There are no stats for %.200q in the last %d days.", name, maxDays)
		return p, http.StatusNotFound
	}
	p.Title, p.Engine = name, newEnginePage(e, charts, period, v.Time)
	return p, http.StatusOK
}

// view returns the latest snapshot, with what pages have derived from it.
func (d *Dashboard) view(ctx context.Context) (*view, error) {
	s, err := d.watcher.Wait(ctx)
	if err != nil {
		return nil, err
	}
	v := d.latest.Load()
	if v == nil || v.Snapshot != s {
		v = newView(s)
		d.latest.Store(v)
	}
	return v, nil
}
