package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"

	"github.com/otelsearch/otelsearch/engine"
)

// A jsonAPI is the URL of a web API that answers ?q=TEXT with a list of results.
type jsonAPI string

func (api jsonAPI) Search(ctx context.Context, q engine.Query) (response engine.Response, _ error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, string(api)+"?q="+url.QueryEscape(q.Text), nil)
	if err != nil {
		return response, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return response, err
	}
	defer resp.Body.Close()
	if err := engine.CheckResponse(resp); err != nil { // reads the status, and any wait, from the headers
		return response, err
	}
	err = json.NewDecoder(resp.Body).Decode(&response.Results)
	return response, err
}

// mockAPI stands in for a jsonAPI. Each one finds some pages that all find, and
// some of its own.
func mockAPI(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var results []engine.Result
		for i, site := range []string{name, "common", name, "common", name} {
			results = append(results, engine.Result{
				URL:   fmt.Sprintf("https://%s.example/%s/%d", site, url.PathEscape(r.FormValue("q")), i),
				Title: fmt.Sprintf("%s, page %d", r.FormValue("q"), i),
			})
		}
		_ = json.NewEncoder(w).Encode(results)
	}
}

// status stands in for a jsonAPI that fails.
func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}
