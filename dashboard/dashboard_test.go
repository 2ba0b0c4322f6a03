package dashboard_test

import (
	"fmt"
	"html"
	"math"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/otelsearch/otelsearch/dashboard"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/testkit/seed"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
	"github.com/otelsearch/otelsearch/stats"
)

func newDashboard(t *testing.T, days []stats.Day, opts ...dashboard.Option) (*dashboard.Dashboard, *miniredis.Miniredis) {
	t.Helper()
	server := miniredis.RunT(t)
	client := valkeytest.Client(t, server.Addr())
	if err := seed.Write(t.Context(), client, store.DefaultLayout(), days); err != nil {
		t.Fatal(err)
	}
	reader, err := stats.NewReader(stats.WithClient(client))
	if err != nil {
		t.Fatal(err)
	}
	return dashboard.New(reader, opts...), server
}

func sample() []stats.Day { return seed.Sample(time.Now().UTC(), 30) }

func today(engine string, totals stats.Totals) stats.Day {
	return stats.Day{Engine: engine, Start: time.Now(), Totals: totals}
}

// get returns a page's body, after checking its status and that it holds each text.
func get(t *testing.T, h http.Handler, target string, status int, texts ...string) string {
	t.Helper()
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
	_, body, isPage := strings.Cut(w.Body.String(), "<body>")
	if !isPage {
		body = w.Body.String()
	}
	if w.Code != status {
		t.Fatalf("GET %s: status %d, want %d: %s", target, w.Code, status, body)
	}
	for _, text := range texts {
		if !strings.Contains(body, text) {
			t.Errorf("GET %s lacks %q", target, text)
		}
	}
	if bad := regexp.MustCompile(`NaN|Inf\b|ZgotmplZ|>-0<`).FindString(body); bad != "" {
		t.Errorf("GET %s has %q", target, bad)
	}
	return body
}

func matches(pattern, text string) (found []string) {
	for _, m := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, html.UnescapeString(m[1]))
	}
	return found
}

func engines(body string) []string { return matches(`<bdi>(.*?)</bdi>`, body) }

func TestOverviewPutsDegradedEnginesFirstWithTheReason(t *testing.T) {
	d, _ := newDashboard(t, sample(), dashboard.WithLabel("<staging>"))
	body := get(t, d, "/", http.StatusOK, "2 engines are degraded", "&lt;staging&gt;", `class="line fault"`)
	if got, want := engines(body), []string{"news", "wiki", "legacy", "products", "web", "videos"}; !slices.Equal(got, want) {
		t.Errorf("engines = %q, want %q", got, want)
	}
	if got := matches(`<li><p>(\S+ \S+)`, body); !slices.Contains(got, "Off-topic share") || !slices.Contains(got, "Average latency") {
		t.Errorf("reasons start with %q", got)
	}
}

func TestOverviewIsFilteredAndPaged(t *testing.T) {
	var days []stats.Day
	for i := range 120 {
		days = append(days, today(fmt.Sprintf("Shard %03d", i), stats.Totals{Queries: 1}))
	}
	d, _ := newDashboard(t, days)
	var all []string
	for next := []string{"?"}; len(next) > 0; {
		body := get(t, d, "/"+next[0], http.StatusOK)
		all, next = append(all, engines(body)...), matches(`rel="next" href="(.*?)"`, body)
	}
	if len(slices.Compact(all)) != 120 {
		t.Errorf("the pages list %d engines, want 120", len(all))
	}
	if got := engines(get(t, d, "/?q=+shard+11&page=99", http.StatusOK)); len(got) != 10 {
		t.Errorf("the filter gives %q", got)
	}
	get(t, d, "/?q=other&page=-1", http.StatusOK, "No engine’s name contains")
}

func TestEnginePageChartsEverySignalOverEachRange(t *testing.T) {
	d, _ := newDashboard(t, sample())
	for days, step := range map[string]string{"1": "By hour", "7": "By hour", "30": "By day", "90": "By day"} {
		body := get(t, d, "/?engine=news&days="+days, http.StatusOK, step, "usually", "p95 latency")
		if charts := matches(`<figcaption><b>(.*?)</b>`, body); len(charts) != 9 || charts[0] != "Off-topic share" {
			t.Errorf("%s days: charts are %q, want nine with the degraded one first", days, charts)
		}
	}
}

func TestSixFieldsSayWhatTheyCannotTell(t *testing.T) {
	d, _ := newDashboard(t, sample())
	body := get(t, d, "/?engine=legacy", http.StatusOK, "By day", "cannot tell hours", "Unknown in this range: blocked share, empty share, off-topic share.")
	if strings.Contains(body, "p95") {
		t.Error("the page has a percentile")
	}
}

func TestOddNamesAndNumbersOpen(t *testing.T) {
	most := int64(math.MaxInt64)
	days := []stats.Day{
		today("<script>", stats.Totals{}),
		today("a}b/../&#", stats.Totals{Queries: 1, Errors: 5, TotalScore: -700}),
		today("\x1b[2J\n\xff\u202e", stats.Totals{Queries: most, ResultsReturned: most, TotalLatencyMS: most, TotalScore: -most}),
		today("negative", stats.Totals{Queries: 3, TotalScore: -700}),
	}
	d, _ := newDashboard(t, days)
	body := get(t, d, "/", http.StatusOK, "&lt;script&gt;", `\x1b[2J\n\xff\u202e`)
	links := matches(`<h2><a href="(.*?)"`, body)
	if len(links) != len(days) || strings.Contains(body, "<script>") {
		t.Fatalf("links = %q in %s", links, body)
	}
	for _, link := range links {
		for _, days := range []string{"1", "90"} {
			get(t, d, "/"+link+"&days="+days, http.StatusOK)
		}
	}
}

func TestWorksAtAnyPathUnderAStrictPolicy(t *testing.T) {
	d, _ := newDashboard(t, sample())
	mux := http.NewServeMux()
	mux.Handle("/a", d)
	mux.Handle("/b/", d)
	mux.Handle("/c", http.StripPrefix("/c", d))
	mux.Handle("/d/e/", http.StripPrefix("/d/e", d))
	mux.Handle("/f/", http.StripPrefix("/f/", d))
	for _, path := range []string{"/a", "/b/", "/c", "/d/e/", "/f/"} {
		for _, link := range matches(`href="(.*?)"`, get(t, mux, path, http.StatusOK)) {
			if !strings.HasPrefix(link, "?") {
				t.Fatalf("link %q leaves %s", link, path)
			}
		}
		get(t, mux, path+"?engine=news", http.StatusOK, "By hour")
	}
	w := httptest.NewRecorder()
	d.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	if policy := w.Header().Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("policy = %q", policy)
	}
}

func TestMistakesAreExplained(t *testing.T) {
	d, server := newDashboard(t, []stats.Day{today("web", stats.Totals{Queries: 1})})
	server.HSet("engine_stats:<b>", "a", "1")
	get(t, d, "/", http.StatusOK, "Skipped keys: 1", "engine_stats:&lt;b&gt;")
	get(t, d, "/?engine="+url.QueryEscape("<i>"), http.StatusNotFound, "no stats for &#34;&lt;i&gt;")
	get(t, d, "/?engine=web&days=91", http.StatusBadRequest, "from 1 to 90")

	for _, h := range []http.Handler{d, d.MetricsHandler()} {
		w := httptest.NewRecorder()
		if h.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/", nil)); w.Code != http.StatusMethodNotAllowed {
			t.Errorf("POST to %T: status %d", h, w.Code)
		}
	}

	d, _ = newDashboard(t, nil)
	get(t, d, "/", http.StatusOK, "No stats yet", "otelsearch.Wrap")

	d, server = newDashboard(t, nil)
	server.Close()
	get(t, d, "/", http.StatusServiceUnavailable, "Cannot read the stats")
	get(t, d.MetricsHandler(), "/", http.StatusServiceUnavailable)
}

func TestMetricsHoldTheFindings(t *testing.T) {
	d, _ := newDashboard(t, append(sample(), today(`a"\b`, stats.Totals{Queries: 1}), today("\n\xff", stats.Totals{Queries: 1})))
	get(t, d.MetricsHandler(), "/", http.StatusOK,
		`otelsearch_engine_state{engine="news",state="degraded"} 1`+"\n",
		`otelsearch_engine_state{engine="web",state="degraded"} 0`+"\n",
		`otelsearch_engine_state{engine="a\"\\b",state="insufficient_data"} 1`+"\n",
		`otelsearch_finding_value{engine="news",signal="off_topic_share"} 0.`,
		`otelsearch_finding_usual{engine="wiki",signal="avg_latency_ms"} `,
		"otelsearch_skipped_keys 0\n")
}

func TestNoTwoEnginesShareASeries(t *testing.T) {
	d, _ := newDashboard(t, []stats.Day{today("\xff", stats.Totals{Queries: 1}), today(`"\xff"`, stats.Totals{Queries: 1})})
	labels := matches(`engine=(.*),state="healthy"`, get(t, d.MetricsHandler(), "/", http.StatusOK))
	if len(labels) != 2 || labels[0] == labels[1] {
		t.Errorf("labels = %q", labels)
	}
}

func TestEngineThatStoppedLongAgoKeepsItsPage(t *testing.T) {
	old := stats.Day{Engine: "old", Start: time.Now().AddDate(0, 0, -60), Totals: stats.Totals{Queries: 1234}}
	d, _ := newDashboard(t, []stats.Day{old, today("web", stats.Totals{Queries: 1})})
	get(t, d, "/", http.StatusOK, "?engine=old")
	get(t, d, "/?engine=old&days=90", http.StatusOK, "1,234")
}
