package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/otelsearch/otelsearch/engine"
)

// A query and a page are the gateway's own types, which pass through otelsearch whole.
type (
	query struct{ Text, Language string }
	page  struct {
		URL, Title string
		Date       time.Time
	}
)

// result gives what the merge and the off-topic check need to know of p.
func (p page) result() engine.Result { return engine.Result{URL: p.URL, Title: p.Title} }

func describe(q query, pages []page) engine.Outcome {
	var response engine.Response
	for _, p := range pages {
		response.Results = append(response.Results, p.result())
	}
	return engine.Describe(engine.Query{Text: q.Text}, response)
}

// credits is the paid API's price for a query: one credit, and one more to keep to a language.
func credits(q query) int64 {
	if q.Language != "" {
		return 2
	}
	return 1
}

// A jsonAPI is the URL of a web API that answers ?q=TEXT&lang=LANGUAGE with a list of pages.
type jsonAPI string

func (api jsonAPI) Search(ctx context.Context, q query) (pages []page, _ error) {
	params := url.Values{"q": {q.Text}, "lang": {q.Language}}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, string(api)+"?"+params.Encode(), nil)
	if err != nil {
		return nil, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if err := engine.CheckResponse(resp); err != nil { // says why a call failed, and how long to wait
		return nil, err
	}
	err = json.NewDecoder(resp.Body).Decode(&pages)
	return pages, err
}

// mockAPI stands in for a jsonAPI. Each one finds some pages that all find, and
// some of its own.
func mockAPI(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var pages []page
		for i, site := range []string{name, "common", name, "common", name} {
			pages = append(pages, page{
				URL:   fmt.Sprintf("https://%s.example/%d?%s", site, i, r.URL.Query().Encode()),
				Title: fmt.Sprintf("%s, page %d", r.FormValue("q"), i),
				Date:  time.Now().UTC().Truncate(24*time.Hour).AddDate(0, 0, -i),
			})
		}
		_ = json.NewEncoder(w).Encode(pages)
	}
}

// status stands in for a jsonAPI that fails.
func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}
