package main

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/blevesearch/bleve/v2"

	"github.com/otelsearch/otelsearch/examples/metasearch/stdlib"
	"github.com/otelsearch/otelsearch/overload"
)

func serve(t *testing.T, b backends, opts ...overload.Option) (baseURL string) {
	guard := newGuard(t, append(opts, overload.WithSettings(patient))...)
	s := &server{engines: must(b.instrumented(guard)), weights: newCalibrator(nil).weights}
	web := httptest.NewServer(s.routes(guard, http.NotFoundHandler()))
	t.Cleanup(web.Close)
	return web.URL
}

func TestQueriesAsPeopleTypeThem(t *testing.T) {
	base := serve(t, must(sharedBackends()))
	for query, want := range map[string]string{
		"read a file":            "os.ReadFile",
		"  HTTP.get ":            "net/http.Get",
		"io.EOF":                 "io.EOF",
		"json.unmarshall":        "encoding/json.Unmarshal",
		"sync.Once":              "sync.Once",
		"*os.File":               "os.File",
		"fmt.Printf(":            "fmt.Printf",
		`^strings\.(cut|trim)$`:  "strings.Cut",
		"sha256 checksum":        "crypto/sha256.Sum256",
		"net/http.Client.Do":     "net/http.Client.Do",
		"context with a timeout": "context.WithTimeout",
	} {
		var a answer
		status, body := get(t, searchURL(base, query))
		if err := json.Unmarshal([]byte(body), &a); err != nil || status != http.StatusOK {
			t.Fatalf("%q: %d %s", query, status, body)
		}
		if !slices.ContainsFunc(a.Results[:min(len(a.Results), 3)], func(h hit) bool { return h.Title == want }) {
			t.Errorf("%q: %s is not in the top three of %s", query, want, body)
		}
	}
}

func TestAnswersAndRefusals(t *testing.T) {
	base := serve(t, must(sharedBackends()))
	for _, c := range []struct {
		path   string
		status int
		want   string
	}{
		{"/search?q=Printf(", 200, `"partial":true,"failures":[{"engine":"regexp","status":"error","reason":"error parsing regexp`},
		{"/search?q=Printf(&allow_partial_search_results=true", 200, `"title":"fmt.Printf"`},
		{"/search?q=Printf(&allow_partial_search_results=false", 502, `"error":"regexp: error parsing regexp`},
		{"/search?q=Printf&allow_partial_search_results=false", 200, `"partial":false,"failures":[]`},
		{"/search?q=Printf&allow_partial_search_results=maybe", 400, "must be true or false"},
		{"/search?q=" + url.QueryEscape("(.?){1000}"), 200, "repeats too much"},
		{"/search?q=qqqzzz", 200, `"results":[]`},
		{"/search?q=+", 400, "there is no query"},
		{"/search?q=" + strings.Repeat("a", maxQueryLength+1), 400, "the limit is 256"},
		{"/search?q=%d", 400, "write % as %25"},
		{"/search?q=a;b", 400, "; as %3B"},
		{"/search?q=read%FF", 400, "not valid UTF-8"},
		{"/search?q=" + url.QueryEscape("读取文件"), 200, `"query":"读取文件"`},
		{"/?q=+", 200, "Three engines"},
		{"/?q=100%", 400, "write % as %25"},
		{"/?q=read%FF", 400, "not valid UTF-8"},
		{"/?q=Printf(&allow_partial_search_results=false", 502, `value="Printf("`},
		{"/?q=Printf(", 200, "without <b>regexp</b>"},
		{"/?q=qqqzzz", 200, "Nothing was found"},
		{"/?q=" + url.QueryEscape(`"><i>(`), 200, `value="&#34;&gt;&lt;i&gt;("`},
		{"/?q=" + strings.Repeat("a", maxQueryLength+1), 400, "the limit is 256"},
	} {
		if status, body := get(t, base+c.path); status != c.status || !strings.Contains(body, c.want) || strings.Contains(body, "<i>") {
			t.Errorf("%s: status %d, want %d and %s in:\n%s", c.path, status, c.status, c.want, body)
		}
	}
}

// A lingering index holds on to a search's memory until the search is cancelled.
type lingering struct{ index }

type index = bleve.Index // an Index has a method of that name

func (l lingering) SearchInContext(ctx context.Context, req *bleve.SearchRequest) (*bleve.SearchResult, error) {
	must(l.index.SearchInContext(ctx, req))
	<-ctx.Done()
	return nil, ctx.Err()
}

// Only Bleve's own estimate of its memory can make the guard pick it.
func TestCancelledEngineGivesPartialResultsUnlessDisallowed(t *testing.T) {
	b := must(sharedBackends())
	b.bleve = reportingBytes(lingering{must(stdlib.NewBleve(b.docs[:100]))})
	base := serve(t, b, overload.WithSettings(func(s *overload.Settings) { s.Duress.Memory, s.Call.Bytes = 1e-9, 1 }))

	status, body := get(t, searchURL(base, "os.ReadFile"))
	if status != http.StatusOK || !strings.Contains(body, `"title":"os.ReadFile"`) || !strings.Contains(body, `{"engine":"bleve","status":"shed"`) {
		t.Errorf("got %d %s, want the other engines' results, and bleve shed", status, body)
	}
	status, body = get(t, searchURL(base, "os.ReadFile")+"&allow_partial_search_results=false")
	if status != http.StatusTooManyRequests || !strings.Contains(body, "task_cancelled_exception") {
		t.Errorf("got %d %s, want 429 and task_cancelled_exception", status, body)
	}
	if _, body := get(t, base+"/overload"); !strings.Contains(strings.ReplaceAll(body, " ", ""), `"cancellation_count":2`) {
		t.Errorf("want 2 cancellations in %s", body)
	}
}
