package main

import (
	"cmp"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/examples/metasearch/stdlib"
	"github.com/otelsearch/otelsearch/fanout"
	"github.com/otelsearch/otelsearch/kit"
	"github.com/otelsearch/otelsearch/overload"
)

const (
	pageSize       = 10
	searchTimeout  = 5 * time.Second
	maxQueryLength = 256
	allowPartial   = "allow_partial_search_results" // OpenSearch's name
)

//go:embed page.html style.css
var files embed.FS

var page = template.Must(template.ParseFS(files, "page.html"))

type server struct {
	kit     *kit.Kit
	group   *fanout.Group
	engines []string
	label   string // shown on every page
}

func newServer(k *kit.Kit, engines map[string]textEngine, label string) (*server, error) {
	group, err := newGroup(k, engines, k.Weight)
	return &server{k, group, slices.Sorted(maps.Keys(engines)), label}, err
}

// routes guards the searches alone, so that stats can be read during an overload.
func (s *server) routes() http.Handler {
	guard := s.kit.Guard()
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", guard.Handler(http.HandlerFunc(s.servePage), overload.WithErrorHandler(s.serveBusy)))
	mux.Handle("GET /search", guard.Handler(http.HandlerFunc(s.serveJSON)))
	mux.HandleFunc("GET /open", s.open)
	mux.Handle("GET /style.css", http.FileServerFS(files))
	mux.Handle("GET /stats/", s.kit.Dashboard())
	mux.Handle("GET /overload", guard.StatsHandler())
	mux.Handle("GET /metrics", promhttp.Handler())
	return mux
}

var errNoQuery = errors.New("there is no query; try /search?q=read+a+file")

// parseSearch reads a request's query, and whether part of an answer will do.
func parseSearch(r *http.Request) (text string, partialOK bool, err error) {
	params, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return "", false, fmt.Errorf("%w; in a URL, write %% as %%25 and ; as %%3B", err)
	}
	text = strings.TrimSpace(params.Get("q"))
	switch n := utf8.RuneCountInString(text); {
	case n == 0:
		return "", false, errNoQuery
	case !utf8.ValidString(text):
		return "", false, errors.New("the query is not valid UTF-8")
	case n > maxQueryLength:
		return text, false, fmt.Errorf("the query has %d characters; the limit is %d", n, maxQueryLength)
	}
	value := cmp.Or(params.Get(allowPartial), "true")
	if partialOK, err = strconv.ParseBool(value); err != nil {
		return text, false, fmt.Errorf("%s is %q; it must be true or false", allowPartial, value)
	}
	return text, partialOK, nil
}

// search answers a request, or says why not and with what status.
func (s *server) search(r *http.Request) (a answer, status int, err error) {
	text, partialOK, err := parseSearch(r)
	if err != nil {
		return answer{Query: text}, http.StatusBadRequest, err
	}
	found, err := s.group.Search(r.Context(), engine.Query{Text: text, Limit: pageSize})
	if !partialOK {
		err = found.Err()
	}
	if err != nil {
		found.Hits = nil
		return s.newAnswer(text, found), cmp.Or(overload.StatusCode(err), http.StatusBadGateway), err
	}
	return s.newAnswer(text, found), http.StatusOK, nil
}

func (s *server) serveJSON(w http.ResponseWriter, r *http.Request) {
	a, status, err := s.search(r)
	if overload.WriteError(w, err) { // the guard cancelled an engine
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	if err != nil {
		_ = json.NewEncoder(w).Encode(map[string]string{"error": err.Error()})
		return
	}
	_ = json.NewEncoder(w).Encode(a)
}

func (s *server) servePage(w http.ResponseWriter, r *http.Request) {
	switch a, status, err := s.search(r); {
	case errors.Is(err, errNoQuery): // the front page
		s.render(w, http.StatusOK, a, "")
	case status == http.StatusBadRequest:
		s.render(w, status, a, "The search failed: "+err.Error()+".")
	case err != nil:
		s.render(w, status, a, "The search failed.") // the answer's failures say why
	default:
		s.render(w, status, a, "")
	}
}

// serveBusy answers for the guard, which would otherwise show people its JSON.
func (s *server) serveBusy(w http.ResponseWriter, r *http.Request, err error) {
	text, _, _ := parseSearch(r)
	s.render(w, overload.StatusCode(err), answer{Query: text}, "The server is too busy just now. Try again in a moment.")
}

func (s *server) render(w http.ResponseWriter, status int, a answer, problem string) {
	view := struct {
		answer
		Label, Problem string
	}{a, s.label, problem}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'")
	w.WriteHeader(status)
	_ = page.Execute(w, view) // fails only when the client has gone
}

// open learns from a link that someone follows. It leads only to the
// documentation's site, whatever the link says.
func (s *server) open(w http.ResponseWriter, r *http.Request) {
	_ = s.group.Chosen(r.Context(), r.FormValue("token")) // a bad token teaches nothing, and the link still works
	w.Header().Set("Referrer-Policy", "no-referrer")
	http.Redirect(w, r, stdlib.Site+r.FormValue("doc"), http.StatusSeeOther)
}
