package main

import (
	"cmp"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/otelsearch/otelsearch/overload"
)

const (
	maxQueryLength = 256
	allowPartial   = "allow_partial_search_results" // OpenSearch's name
)

//go:embed page.html style.css
var files embed.FS

var page = template.Must(template.ParseFS(files, "page.html"))

type server struct {
	engines map[string]textEngine
	weights func() map[string]float64
	label   string // shown on every page
}

// routes guards the searches alone, so that stats can be read during an overload.
func (s *server) routes(guard *overload.Guard, dashboard http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", guard.Handler(http.HandlerFunc(s.servePage)))
	mux.Handle("GET /search", guard.Handler(http.HandlerFunc(s.serveJSON)))
	mux.Handle("GET /style.css", http.FileServerFS(files))
	mux.Handle("GET /stats/", dashboard)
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
	a = fuse(text, ask(r.Context(), s.engines, text), s.weights())
	if a.Partial && !partialOK || len(a.Failures) == len(s.engines) {
		for _, f := range a.Failures {
			err = errors.Join(err, fmt.Errorf("%s: %w", f.Engine, f.err))
		}
		return answer{Query: text}, http.StatusBadGateway, err
	}
	return a, http.StatusOK, nil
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
	a, status, err := s.search(r)
	if errors.Is(err, errNoQuery) { // the front page
		status, err = http.StatusOK, nil
	}
	if overload.WriteError(w, err) {
		return
	}
	view := struct {
		Label, Query string
		Answer       answer
		Err          error
	}{s.label, a.Query, a, err}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'")
	w.WriteHeader(status)
	_ = page.Execute(w, view) // fails only when the client has gone
}
