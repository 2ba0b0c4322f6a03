package opensearch_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/opensearch-project/opensearch-go/v4/opensearchapi"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/engine/opensearch"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
)

// A node is the OpenSearch at $OPENSEARCH_URL, which scripts/opensearch.sh provides.
type node struct {
	t   *testing.T
	url string
}

func (n node) do(method, path, body string) {
	n.t.Helper()
	req, err := http.NewRequest(method, n.url+path, strings.NewReader(body))
	must(n.t, err)
	req.Header.Set("Content-Type", "application/json")
	resp, err := http.DefaultClient.Do(req)
	must(n.t, err)
	defer resp.Body.Close()
	if text, _ := io.ReadAll(resp.Body); resp.StatusCode/100 != 2 {
		n.t.Fatalf("%s %s: %s", method, path, text)
	}
}

// set changes cluster settings until the test ends.
func (n node) set(settings map[string]string) {
	n.t.Helper()
	values, defaults := map[string]*string{}, map[string]*string{}
	for name, value := range settings {
		values[name], defaults[name] = &value, nil
	}
	put := func(transient map[string]*string) {
		body, err := json.Marshal(map[string]map[string]*string{"transient": transient})
		must(n.t, err)
		n.do(http.MethodPut, "/_cluster/settings", string(body))
	}
	put(values)
	n.t.Cleanup(func() { put(defaults) })
}

// backpressure has the node cancel every task of a class that runs for 300ms.
func backpressure(class string) map[string]string {
	return map[string]string{
		"search_backpressure.mode":                                        "enforced",
		"search_backpressure.node_duress.cpu_threshold":                   "0",
		"search_backpressure.node_duress.num_successive_breaches":         "1",
		"search_backpressure." + class + ".total_heap_percent_threshold":  "0",
		"search_backpressure." + class + ".elapsed_time_millis_threshold": "300",
	}
}

// liveIndex makes an index with one document, which lasts until the test ends.
func liveIndex(t *testing.T) (url, index string) {
	if url = strings.TrimSuffix(os.Getenv("OPENSEARCH_URL"), "/"); url == "" {
		t.Skip("OPENSEARCH_URL is not set; see scripts/opensearch.sh")
	}
	index = fmt.Sprint("otelsearch-test-", time.Now().UnixNano())
	node{t, url}.do(http.MethodPut, "/"+index+"/_doc/1?refresh=true", `{"title":"lamp","price":3}`)
	t.Cleanup(func() { node{t, url}.do(http.MethodDelete, "/"+index, "") })
	return url, index
}

func TestLiveAnswersThatMislead(t *testing.T) {
	url, index := liveIndex(t)
	e, red := opensearch.New(connect(t, url, nil)), index+"-red"
	node{t, url}.do(http.MethodPut, "/"+red+"?wait_for_active_shards=0", `{"settings":{"index.routing.allocation.require._name":"nowhere"}}`)
	t.Cleanup(func() { node{t, url}.do(http.MethodDelete, "/"+red, "") })

	if got, err := verdict(t.Context(), e, opensearch.Request{Indices: []string{index, red}}); got != "ok, partial" {
		t.Errorf("a red index: got %s (%v)", got, err)
	}
	resp, err := e.Search(t.Context(), opensearch.Request{
		Indices: []string{index}, Params: opensearchapi.SearchParams{RestTotalHitsAsInt: new(true)},
	})
	if err != nil || resp.Hits.Total.Value != 1 || len(resp.Hits.Hits) != 1 {
		t.Errorf("a total as an integer: got %+v, %v", resp.Hits, err)
	}
	other := index + "-other"
	node{t, url}.do(http.MethodPut, "/"+other+"/_doc/1?refresh=true", `{"price":900}`)
	t.Cleanup(func() { node{t, url}.do(http.MethodDelete, "/"+other, "") })
	skipping := opensearch.Request{
		Indices: []string{index, other}, Body: []byte(`{"query":{"match_none":{}}}`), Params: opensearchapi.SearchParams{PreFilterShardSize: new(1)},
	}
	if resp, err = e.Search(t.Context(), skipping); err != nil || resp.Shards.Skipped == 0 || opensearch.Describe(skipping, resp).Partial {
		t.Errorf("skipped shards: got %+v, %v", resp.Shards, err)
	}

	node{t, url}.set(map[string]string{"search.max_buckets": "1"})
	_, err = e.Search(t.Context(), opensearch.Request{Indices: []string{index, other}, Body: []byte(`{"aggs":{"a":{"terms":{"field":"price"}}}}`)})
	if v := engine.Judge(err); v.Reason != engine.ReasonBadRequest || v.HTTPStatus != http.StatusServiceUnavailable {
		t.Errorf("too many buckets: got %+v (%v)", v, err)
	}
}

func TestLiveFailuresReachTheRightField(t *testing.T) {
	url, index := liveIndex(t)

	// The shard_delay aggregation sleeps until it is done or canceled.
	const slow = `{"aggs":{"d":{"shard_delay":{"value":"20s"}}}}`
	for name, c := range map[string]struct {
		settings map[string]string
		body     string
		want     [3]int64 // results, errors, rate limited
		verdict  string
	}{
		"null scores":              {body: `{"sort":["price"]}`, want: [3]int64{1, 0, 0}, verdict: "ok"},
		"shard backpressure":       {settings: backpressure("search_shard_task"), body: slow, want: [3]int64{0, 0, 1}, verdict: "rate_limited"},
		"coordinator backpressure": {settings: backpressure("search_task"), body: slow, want: [3]int64{0, 0, 1}, verdict: "rate_limited"},
		"circuit breaker": {
			settings: map[string]string{"indices.breaker.request.limit": "1kb"},
			body:     `{"aggs":{"a":{"terms":{"field":"price"}}}}`, want: [3]int64{0, 0, 1}, verdict: "rate_limited",
		},
		"cancel_after_time_interval": {
			settings: map[string]string{"search.cancel_after_time_interval": "50ms"},
			body:     slow, want: [3]int64{0, 1, 0}, verdict: "timeout",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if c.settings != nil {
				node{t, url}.set(c.settings)
			}
			products, totals := counted(t, valkeytest.Start(t).Addr, opensearch.New(connect(t, url, nil)))
			got, err := verdict(t.Context(), products, opensearch.Request{
				Indices: []string{index}, Body: []byte(c.body), Params: opensearchapi.SearchParams{RequestCache: new(false)},
			})
			t.Log(err)
			if stored := totals(); got != c.verdict || stored.Queries != 1 || [3]int64{stored.ResultsReturned, stored.Errors, stored.RateLimited} != c.want {
				t.Errorf("got %s and stored %+v, want %s", got, stored, c.verdict)
			}
		})
	}
}
