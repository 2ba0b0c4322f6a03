package main

import (
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"net/http"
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

// search answers a request, or says why not and with what status.
func (s *server) search(r *http.Request) (a answer, status int, err error) {
	text := strings.TrimSpace(r.FormValue("q"))
	if text == "" {
		return a, http.StatusBadRequest, errors.New("there is no query; try /search?q=read+a+file")
	}
	if n := utf8.RuneCountInString(text); n > maxQueryLength {
		return a, http.StatusBadRequest, fmt.Errorf("the query has %d characters; the limit is %d", n, maxQueryLength)
	}
	partialOK := true
	if value := r.FormValue(allowPartial); value != "" {
		if partialOK, err = strconv.ParseBool(value); err != nil {
			return a, http.StatusBadRequest, fmt.Errorf("%s is %q; it must be true or false", allowPartial, value)
		}
	}

	a = fuse(text, ask(r.Context(), s.engines, text), s.weights())
	if a.Partial && !partialOK || len(a.Failures) == len(s.engines) {
		for _, f := range a.Failures {
			err = errors.Join(err, fmt.Errorf("%s: %w", f.Engine, f.err))
		}
		return answer{}, http.StatusBadGateway, err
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
	view := struct {
		Label, Query string
		Answer       answer
		Err          error
	}{Label: s.label, Query: strings.TrimSpace(r.FormValue("q"))}
	status := http.StatusOK
	if view.Query != "" {
		view.Answer, status, view.Err = s.search(r)
	}
	if overload.WriteError(w, view.Err) {
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'")
	w.WriteHeader(status)
	_ = page.Execute(w, view) // fails only when the client has gone
}
