package main

import (
	"cmp"
	"context"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/alicebob/miniredis/v2"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/examples/metasearch/stdlib"
	"github.com/otelsearch/otelsearch/kit"
	"github.com/otelsearch/otelsearch/overload"
)

// serve runs the server in this process, on a store of its own.
func serve(t *testing.T, engines map[string]textEngine, settings ...func(*overload.Settings)) (baseURL string) {
	return serveKit(t, newKit(t), engines, nil, settings...)
}

func newKit(t *testing.T) *kit.Kit {
	return must(kit.Open(kit.Config{URL: miniredis.RunT(t).Addr(), Guard: true}))
}

// serveKit ranks by fixed weights, since on a busy machine a test's own searches
// could change the kit's. An engine that weights lacks has 1.
func serveKit(t *testing.T, k *kit.Kit, engines map[string]textEngine, weights map[string]float64, settings ...func(*overload.Settings)) (baseURL string) {
	t.Cleanup(func() { _ = k.Close(t.Context()) })
	for _, change := range append(settings, patient) {
		must(0, k.Guard().Update(change))
	}
	s := must(newServer(k, engines, ""))
	s.group = must(newGroup(k, engines, func(name string) float64 { return cmp.Or(weights[name], 1) }))
	web := httptest.NewServer(s.routes())
	t.Cleanup(web.Close)
	return web.URL
}

func TestAnswersAndRefusals(t *testing.T) {
	base := serve(t, sharedEngines())
	for _, c := range []struct {
		path   string
		status int
		want   string
	}{
		{"/search?q=Printf(", 200, `"partial":true,"failures":[{"engine":"regexp","status":"error","reason":"error parsing regexp`},
		{"/search?q=Printf(&allow_partial_search_results=true", 200, `"title":"fmt.Printf"`},
		{"/search?q=Printf(&allow_partial_search_results=false", 502, `regexp: error parsing regexp`},
		{"/search?q=Printf&allow_partial_search_results=false", 200, `"partial":false,"failures":[]`},
		{"/search?q=Printf&allow_partial_search_results=maybe", 400, "must be true or false"},
		{"/search?q=" + url.QueryEscape("(.?){1000}"), 200, "repeats too much"},
		{"/search?q=qqqzzz", 200, `"results":[]`},
		{"/search?q=+", 400, "there is no query"},
		{"/search?q=" + strings.Repeat("a", maxQueryLength+1), 400, "the limit is 256"},
		{"/search?q=%d", 400, "write % as %25"},
		{"/search?q=a;b", 400, "; as %3B"},
		{"/search?q=read%FF", 400, "not valid UTF-8"},
		{"/search?q=" + url.QueryEscape("读取文件"), 200, `"query":"读取文件","results":[]`},
		{"/?q=+", 200, "Three engines"},
		{"/?q=100%", 400, "write % as %25"},
		{"/?q=read%FF", 400, "not valid UTF-8"},
		{"/?q=Printf(&allow_partial_search_results=false", 502, `value="Printf("`},
		{"/?q=Printf(", 200, "no results from <b>regexp</b>"},
		{"/?q=strconv.Atoi", 200, "<code>func Atoi(s string) (int, error)</code>"},
		{"/?q=qqqzzz", 200, "Nothing was found"},
		{"/?q=" + url.QueryEscape(`"><i>(`), 200, `value="&#34;&gt;&lt;i&gt;("`},
		{"/?q=" + strings.Repeat("a", maxQueryLength+1), 400, "the limit is 256"},
	} {
		if status, body := get(t, base+c.path); status != c.status || !strings.Contains(body, c.want) || strings.Contains(body, "<i>") {
			t.Errorf("%s: status %d, want %d and %s in:\n%s", c.path, status, c.status, c.want, body)
		}
	}
}

func TestTimeoutIsExplainedInPlainWords(t *testing.T) {
	engines := sharedEngines()
	engines[namesName] = engine.Func(func(context.Context, engine.Query) (engine.Response, error) {
		return engine.Response{}, context.DeadlineExceeded
	})
	base := serve(t, engines)
	for _, path := range []string{"/?q=io", "/search?q=io", "/?q=io&allow_partial_search_results=false"} {
		if _, body := get(t, base+path); !strings.Contains(body, "it took too long") || strings.Contains(body, "deadline") {
			t.Errorf("%s gives:\n%s", path, body)
		}
	}
}

func TestLinksLeadOnlyToTheDocumentation(t *testing.T) {
	base := serve(t, sharedEngines())
	found := searchAt(t, base, "os.Remove")
	for link, want := range map[string]string{
		found.Results[0].Link:               "https://pkg.go.dev/os#Remove",
		"/open?doc=/evil.example&token=%00": "https://pkg.go.dev//evil.example",
	} {
		resp, err := http.DefaultTransport.RoundTrip(must(http.NewRequest(http.MethodGet, base+link, nil))) // follows no redirect
		if err != nil {
			t.Fatal(err)
		}
		if resp.Body.Close(); resp.Header.Get("Location") != want {
			t.Errorf("%s leads to %q, want %s", link, resp.Header.Get("Location"), want)
		}
	}
}

// lingering holds on to a search's memory until the search is cancelled.
func lingering(e textEngine) textEngine {
	return engine.Func(func(ctx context.Context, q engine.Query) (engine.Response, error) {
		must(e.Search(ctx, q))
		<-ctx.Done()
		return engine.Response{}, ctx.Err()
	})
}

// Only Bleve's own estimate of its memory can make the guard pick it.
func TestCancelledEngineGivesPartialResultsUnlessDisallowed(t *testing.T) {
	engines := sharedEngines()
	engines[bleveName] = reportingBytes(lingering(must(stdlib.NewBleve(sharedDocs()[:100]))))
	base := serve(t, engines, func(s *overload.Settings) { s.Duress.Memory, s.Call.Bytes = 1e-9, 1 })

	status, body := get(t, searchURL(base, "os.ReadFile"))
	if status != http.StatusOK || !strings.Contains(body, `"title":"os.ReadFile"`) || !strings.Contains(body, `{"engine":"bleve","status":"shed"`) {
		t.Errorf("got %d %s, want the other engines' results, and bleve shed", status, body)
	}
	status, body = get(t, searchURL(base, "os.ReadFile")+"&allow_partial_search_results=false")
	if status != http.StatusTooManyRequests || !strings.Contains(body, "task_cancelled_exception") {
		t.Errorf("got %d %s, want 429 and task_cancelled_exception", status, body)
	}
	status, body = get(t, base+"/?q=os.ReadFile&allow_partial_search_results=false")
	if status != http.StatusTooManyRequests || !strings.Contains(body, "<form") || !strings.Contains(body, "too busy") {
		t.Errorf("got %d %s, want 429 and a page that says why", status, body)
	}
	if _, body := get(t, base+"/overload"); !strings.Contains(strings.ReplaceAll(body, " ", ""), `"cancellation_count":3`) {
		t.Errorf("want 3 cancellations in %s", body)
	}
}
