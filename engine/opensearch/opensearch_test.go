package opensearch_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	osclient "github.com/opensearch-project/opensearch-go/v4"
	"github.com/opensearch-project/opensearch-go/v4/errmask"
	"github.com/opensearch-project/opensearch-go/v4/opensearchapi"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/engine/opensearch"
	"github.com/otelsearch/otelsearch/exporter"
	"github.com/otelsearch/otelsearch/retry"
	"github.com/otelsearch/otelsearch/stats"
)

type searcher = engine.Engine[opensearch.Request, *opensearchapi.SearchResp]

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// An answer is what a server says. Those in testdata were recorded from
// OpenSearch 3.5.0, and their Want is model-labelled.
type answer struct {
	Want   string
	Status int
	Body   string
}

func recorded(t testing.TB, name string) (a answer) {
	t.Helper()
	file, err := os.ReadFile(filepath.Join("testdata", name+".json"))
	must(t, err)
	must(t, json.Unmarshal(file, &a))
	return a
}

func (a answer) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	w.WriteHeader(a.Status)
	_, _ = io.WriteString(w, a.Body)
}

func connect(t testing.TB, url string, mask *errmask.ErrorMask) *opensearchapi.Client {
	t.Helper()
	client, err := opensearchapi.NewClient(opensearchapi.Config{Client: osclient.Config{Addresses: []string{url}}, Errors: mask})
	must(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

// serve answers searches, and not the client's health checks.
func serve(t testing.TB, h http.HandlerFunc) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/_search") {
			h(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// verdict searches once, and says how that went in the words of answer.Want.
func verdict(ctx context.Context, e searcher, r opensearch.Request) (string, error) {
	resp, err := e.Search(ctx, r)
	if err != nil {
		return engine.Classify(err).String(), err
	}
	out := opensearch.Describe(r, resp)
	if out.Partial && out.Status == engine.StatusOK {
		return "ok, partial", nil
	}
	return out.Status.String(), nil
}

// counted wraps e, and returns with it a way to read its totals back from Valkey.
func counted(t *testing.T, addr string, e searcher) (searcher, func() stats.Totals) {
	t.Helper()
	export, err := exporter.New(exporter.WithURL(addr))
	must(t, err)
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter.NewReader(export)))
	wrapped, err := otelsearch.Wrap("products", e, opensearch.Describe, otelsearch.WithMeterProvider(provider))
	must(t, err)
	return wrapped, func() stats.Totals {
		must(t, provider.Shutdown(t.Context()))
		reader, err := stats.NewReader(stats.WithURL(addr))
		must(t, err)
		defer reader.Close()
		result, err := reader.Read(t.Context(), stats.Query{Engines: []string{"products"}, Days: 2})
		must(t, err)
		totals, _ := stats.Sum(result.Days)
		return totals
	}
}

func TestAnswersGetTheirTrueStatus(t *testing.T) {
	failure := func(cause string) string {
		return `{"status":500,"error":{"type":"search_phase_execution_exception","root_cause":[],` + cause + `}}`
	}
	canceled := func(reason string) string { return `{"type":"task_cancelled_exception","reason":"` + reason + `"}` }
	answers := map[string]answer{
		"backpressure as 429":    {"rate_limited", 429, recorded(t, "sbp_coordinator").Body},
		"plain-text 429":         {"rate_limited", 429, "429 Too Many Requests /x/_search"},
		"empty 429":              {"rate_limited", 429, ""},
		"heap backpressure":      {"rate_limited", 500, failure(`"caused_by":` + canceled("cancelled task with reason: heap usage exceeded [95.9mb >= 51.1kb]"))},
		"one shard's breaker":    {"rate_limited", 500, failure(`"failed_shards":[{"reason":{"type":"x"}},{"reason":{"caused_by":{"type":"circuit_breaking_exception"}}}]`)},
		"full queue at fetch":    {"rate_limited", 503, failure(`"caused_by":{"type":"rejected_execution_exception"}`)},
		"workload management":    {"rate_limited", 500, failure(`"caused_by":` + canceled("cancelled task with reason: WorkloadGroup ID : x breached the resource limit: (0.4 > 0.1) for resource type : cpu"))},
		"red index":              {"ok, partial", 200, `{"_shards":{"total":3,"successful":1,"skipped":0,"failed":0}}`},
		"skipped shards":         {"ok", 200, `{"_shards":{"total":3,"successful":3,"skipped":2,"failed":0}}`},
		"operator's cancel":      {"error", 500, failure(`"caused_by":` + canceled("cancelled task with reason: by user request"))},
		"query that quotes":      {"error", 400, failure(`"caused_by":{"type":"parse_exception","reason":"Time exceeded"}`)},
		"script that quotes":     {"error", 500, failure(`"caused_by":{"type":"script_exception","reason":"cpu usage exceeded [1s >= 1s]"}`)},
		"proxy's page":           {"error", 502, "<html>Bad Gateway</html>"},
		"gateway timeout":        {"timeout", 504, `{"message":"Endpoint request timed out"}`},
		"error that is a string": {"error", 500, `{"status":500,"error":"oops"}`},
		"empty 500":              {"error", 500, ""},
		"empty success":          {"error", 200, ""},
		"login page":             {"error", 200, "<html>Sign in</html>"},
		"success that is cut":    {"error", 200, `{"hits":`},
	}
	files, _ := filepath.Glob("testdata/*.json")
	if len(files) == 0 {
		t.Fatal("no recorded answers")
	}
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".json")
		answers[name] = recorded(t, name)
	}
	for name, a := range answers {
		t.Run(name, func(t *testing.T) {
			for _, mask := range []*errmask.ErrorMask{nil, errmask.New()} { // the second makes errors of failed shards
				if got, err := verdict(t.Context(), opensearch.New(connect(t, serve(t, a.ServeHTTP), mask)), opensearch.Request{}); got != a.Want {
					t.Errorf("got %s (%v), want %s", got, err, a.Want)
				}
			}
		})
	}
}

func TestFailuresGetTheirReason(t *testing.T) {
	for a, want := range map[answer]engine.Reason{
		recorded(t, "parse_error"):          engine.ReasonBadRequest,
		recorded(t, "sbp_coordinator"):      engine.ReasonNone,
		{Status: 401, Body: "Unauthorized"}: engine.ReasonAuth,
		{Status: 502, Body: "<html>"}:       engine.ReasonServer,
		{Status: 200, Body: "<html>"}:       engine.ReasonParse,
		{Status: 503, Body: `{"error":{"caused_by":{"type":"too_many_buckets_exception"}}}`}: engine.ReasonBadRequest,
	} {
		_, err := opensearch.New(connect(t, serve(t, a.ServeHTTP), nil)).Search(t.Context(), opensearch.Request{})
		if got := engine.Judge(err).Reason; got != want {
			t.Errorf("%v: got %q, want %q", err, got, want)
		}
	}
}

func TestTotalsAsIntegersAreRead(t *testing.T) {
	const source = `{"z":"<b>","hits":{"total":5}}`
	search := func(body string) (*opensearchapi.SearchResp, error) {
		return opensearch.New(connect(t, serve(t, answer{Status: 200, Body: body}.ServeHTTP), nil)).Search(t.Context(),
			opensearch.Request{Params: opensearchapi.SearchParams{RestTotalHitsAsInt: new(true)}})
	}
	resp, err := search(`{"hits":{"total":7,"hits":[{"_source":` + source + `,"inner_hits":{"parts":{"hits":{"total":2}}}}]}}`)
	must(t, err)
	if hit := resp.Hits.Hits[0]; resp.Hits.Total.Value != 7 || hit.InnerHits["parts"].Hits.Total.Value != 2 || string(hit.Source) != source {
		t.Errorf("got %+v", resp.Hits)
	}
	if resp, err = search(`{"hits":{"total":-1,"hits":[]}}`); err != nil || resp.Hits.Total.Value != 0 {
		t.Errorf("uncounted hits: got %+v, %v", resp.Hits, err)
	}
	if _, err = search(`{"hits":`); engine.Judge(err).Reason != engine.ReasonParse {
		t.Errorf("an answer that is cut: got %v", err)
	}
}

func TestFailureKeepsTheClientsErrorAndBody(t *testing.T) {
	a := recorded(t, "sbp_coordinator")
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Retry-After", "2")
		a.ServeHTTP(w, r)
	})
	resp, err := opensearch.New(connect(t, url, nil)).Search(t.Context(), opensearch.Request{})
	if own, ok := errors.AsType[*osclient.StructError](err); !ok || own.Err.Type != "search_phase_execution_exception" {
		t.Errorf("%v does not wrap the client's error", err)
	}
	if ours, ok := errors.AsType[*engine.HTTPError](err); !ok || ours.StatusCode != http.StatusInternalServerError || ours.RetryAfter != 2*time.Second {
		t.Errorf("%v does not hold the code and the wait", err)
	}
	if body, _ := io.ReadAll(resp.Inspect().Response.Body); string(body) != a.Body {
		t.Errorf("the body reads %q", body)
	}
}

func TestEndedContextIsNoEngineError(t *testing.T) {
	e := opensearch.New(connect(t, serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }), nil))
	expiring, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	canceled, cancel := context.WithCancel(t.Context())
	cancel()
	for want, ctx := range map[string]context.Context{"timeout": expiring, "canceled": canceled} {
		if got, err := verdict(ctx, e, opensearch.Request{}); got != want {
			t.Errorf("got %s (%v), want %s", got, err, want)
		}
	}
}

func TestNilClientIsRefusedBeforeAnySearch(t *testing.T) {
	if _, err := otelsearch.Wrap("products", opensearch.New(nil), opensearch.Describe); err == nil {
		t.Error("Wrap took an engine without a client")
	}
}

func TestFailuresKeepTheQueryOutOfSpans(t *testing.T) {
	const secret = "hunter2"
	gone := httptest.NewServer(nil)
	gone.Close()
	for name, url := range map[string]string{
		"refused connection": gone.URL,
		"quoting error":      serve(t, answer{Status: 400, Body: `{"status":400,"error":{"reason":"` + secret + `"}}`}.ServeHTTP),
		"quoting page":       serve(t, answer{Status: 500, Body: "<html>" + secret}.ServeHTTP),
	} {
		spans := tracetest.NewInMemoryExporter()
		e, err := otelsearch.Wrap("products", opensearch.New(connect(t, url, nil)), opensearch.Describe,
			otelsearch.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSyncer(spans))))
		must(t, err)
		r := opensearch.Request{Body: []byte(`"` + secret + `"`), Params: opensearchapi.SearchParams{Query: secret}}
		if got, err := verdict(t.Context(), e, r); got != "error" {
			t.Errorf("%s: got %s (%v), want error", name, got, err)
		}
		exported, err := json.Marshal(spans.GetSpans())
		must(t, err)
		if text := string(exported); !strings.Contains(text, "error.type") || strings.Contains(text, secret) {
			t.Errorf("%s: want a failed span without the query, got %s", name, text)
		}
	}
}

func TestDescribe(t *testing.T) {
	for body, want := range map[string]engine.Outcome{
		`null`:                 {},
		`{"hits":{"hits":[]}}`: {},
		`{"hits":{"total":{"value":900},"hits":[{"_score":1},{"_score":2.5}]}}`: {Results: 2, AvgScore: 1.75},
		`{"hits":{"hits":[{"_score":0.7},{"_score":0.7},{"_score":0.7}]}}`:      {Results: 3, AvgScore: 0.7},
		`{"hits":{"max_score":null,"hits":[{"_score":null},{"_score":null}]}}`:  {Results: 2},
		`{"_shards":{"failed":1},"hits":{"hits":[{"_score":1}]}}`:               {Results: 1, AvgScore: 1, Partial: true},
		`{"timed_out":true,"hits":{"hits":[{"_score":1}]}}`:                     {Status: engine.StatusTimeout, Results: 1, AvgScore: 1, Partial: true},
	} {
		var resp *opensearchapi.SearchResp
		must(t, json.Unmarshal([]byte(body), &resp))
		if got := opensearch.Describe(opensearch.Request{}, resp); got != want {
			t.Errorf("%s: got %+v, want %+v", body, got, want)
		}
	}
}

func TestRefusedSearchIsRetriedWithTheSameRequest(t *testing.T) {
	answers := make(chan answer, 3)
	for _, name := range []string{"sbp_shard_all_failed", "admission_cpu_search", "search_ok"} {
		answers <- recorded(t, name)
	}
	received := make(chan string, 3)
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		received <- r.RequestURI + " " + strings.Join(r.Header["X-Opaque-Id"], ",") + " " + string(body)
		(<-answers).ServeHTTP(w, r)
	})
	products, totals := counted(t, miniredis.RunT(t).Addr(), opensearch.New(connect(t, url, nil)))

	r := opensearch.Request{
		Indices: []string{"products"}, Body: []byte(`{"query":{"match":{"title":"lamp"}}}`),
		Params: opensearchapi.SearchParams{Preference: "p"}, Header: http.Header{"X-Opaque-Id": {"7"}},
	}
	_, err := retry.Wrap(products, retry.WithBackoff(time.Millisecond, time.Second)).Search(t.Context(), r)
	must(t, err)
	got, want := []string{<-received, <-received, <-received}, "/products/_search?preference=p 7 "+string(r.Body)
	if !slices.Equal(got, []string{want, want, want}) || len(r.Header) != 1 {
		t.Errorf("sent %q, and left the header as %v", got, r.Header)
	}
	if got := totals(); got.Queries != 3 || got.RateLimited != 2 || got.Errors != 0 || got.ResultsReturned != 1 || got.TotalScore != 1000 {
		t.Errorf("stored %+v", got)
	}
}

func FuzzFailure(f *testing.F) {
	for _, name := range []string{"sbp_coordinator", "cancel_after_time_interval", "parse_error"} {
		f.Add(recorded(f, name).Body)
	}
	bodies := make(chan string, 1)
	e := opensearch.New(connect(f, serve(f, func(w http.ResponseWriter, r *http.Request) {
		answer{Status: 500, Body: <-bodies}.ServeHTTP(w, r)
	}), nil))
	f.Fuzz(func(t *testing.T, body string) {
		bodies <- body
		if got, err := verdict(t.Context(), e, opensearch.Request{}); !slices.Contains([]string{"error", "timeout", "rate_limited"}, got) {
			t.Errorf("got %s (%v) for a 500", got, err)
		}
	})
}
