// Package dashboard serves read-only web pages about engines' health: an
// overview of every engine's state, and a page of incidents and charts for each.
//
// The pages load nothing from elsewhere. They have no login, so mount them behind
// yours.
package dashboard

import (
	"bytes"
	"log/slog"
	"net/http"
	"time"

	"github.com/otelsearch/otelsearch/internal/arg"
	"github.com/otelsearch/otelsearch/stats"
	"github.com/otelsearch/otelsearch/watch"
)

// freshFor is how long visitors share one read. An open page polls less often, so
// each poll shows something new.
const freshFor = 2 * time.Second

const needsValkey = "The dashboard reads the engines’ stats from Valkey or Redis, and this server has none. " +
	"Set VALKEY_URL, for example to valkey://localhost:6379, and restart the server. Searches work without it."

// An Option configures [New].
type Option func(*Dashboard)

// WithLabel shows a short text, such as "staging", at the top of every page.
func WithLabel(label string) Option { return func(d *Dashboard) { d.label = label } }

// WithHome puts a link at the top of every page, back to the site that the
// dashboard is mounted in.
func WithHome(text, url string) Option {
	if text == "" || url == "" {
		panic("dashboard: the link home needs a text and a URL")
	}
	return func(d *Dashboard) { d.home = link{text, url} }
}

// WithWatcher shows the states and weights of the caller's watcher, which must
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
	reader  *stats.Reader // nil in a Placeholder
	watcher *watch.Watcher
}

// New returns the dashboard of the stats that reader reads. It works at any
// path, with or without [http.StripPrefix], because its pages differ only in
// their query. It panics if reader or an option is nil.
func New(reader *stats.Reader, opts ...Option) *Dashboard {
	if reader == nil {
		panic("dashboard: the reader is nil")
	}
	d := Placeholder(opts...)
	d.reader = reader
	if d.watcher == nil {
		quiet := slog.New(slog.DiscardHandler) // the pages report failed reads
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

// ServeHTTP serves the overview, or with ?engine=NAME an engine's page. While
// Valkey cannot be read it answers 503, with the last good read under a notice.
func (d *Dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !admit(w, r) {
		return
	}
	p := d.page(r.Context(), r.URL.Query())
	p.Label, p.Home = d.label, d.home
	var body bytes.Buffer
	if err := templates.ExecuteTemplate(&body, "page", p); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", securityPolicy)
	w.Header().Set("Referrer-Policy", "no-referrer")
	w.WriteHeader(p.status)
	_, _ = body.WriteTo(w) // an error means that the visitor has left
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
