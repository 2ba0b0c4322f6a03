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
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/testkit/seed"
	"github.com/otelsearch/otelsearch/internal/testkit/simulate"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
	"github.com/otelsearch/otelsearch/stats"
)

// layout has a time zone in which the tests start in the hour after noon, so that
// today has calls, and does not end under them.
var layout = func() store.Layout {
	l := store.DefaultLayout()
	l.Location = store.FixedZone((12 - time.Now().UTC().Hour()) * 3600)
	return l
}()

func now() time.Time { return time.Now().In(layout.Location) }

func newDashboard(t *testing.T, days []stats.Day, opts ...dashboard.Option) (*dashboard.Dashboard, *miniredis.Miniredis) {
	t.Helper()
	server := miniredis.RunT(t)
	client := valkeytest.Client(t, server.Addr())
	if err := seed.Write(t.Context(), client, layout, days); err != nil {
		t.Fatal(err)
	}
	reader, err := stats.NewReader(stats.WithClient(client), stats.WithLocation(layout.Location))
	if err != nil {
		t.Fatal(err)
	}
	return dashboard.New(reader, opts...), server
}

func sample() []stats.Day { return seed.Sample(now(), 30) }

func today(engine string, totals stats.Totals) stats.Day {
	return stats.Day{Engine: engine, Start: now(), Totals: totals}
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
	if got := engines(body); len(got) != 6 || !slices.Equal(got[:3], []string{"news", "wiki", "products"}) {
		t.Errorf("engines = %q, want six, from news, wiki and products on", got)
	}
	if got := matches(`<li class="finding"><p>(\S+ \S+)`, body); !slices.Contains(got, "Off-topic share") || !slices.Contains(got, "Average latency") {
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
		body := get(t, d, "/?engine=news&days="+days, http.StatusOK, step, "usually", "p95")
		if charts := matches(`<figcaption><b>(.*?)</b>`, body); len(charts) != 11 || charts[0] != "Off-topic share" {
			t.Errorf("%s days: charts are %q, want eleven with the degraded one first", days, charts)
		}
	}
}

func TestSixFieldsSayWhatTheyCannotTell(t *testing.T) {
	d, _ := newDashboard(t, sample())
	body := get(t, d, "/?engine=legacy", http.StatusOK, "By day", "cannot tell hours", "Unknown in this period: blocked share, empty share, partial share, off-topic share, agreement.")
	if strings.Contains(body, "p95") {
		t.Error("the page has a percentile")
	}
}

func TestOverviewClaimsNoMoreThanTheStatsShow(t *testing.T) {
	only := func(name string) *dashboard.Dashboard {
		d, _ := newDashboard(t, slices.DeleteFunc(sample(), func(d stats.Day) bool { return d.Engine != name }))
		return d
	}
	body := get(t, only("legacy"), "/", http.StatusOK, "No fault shows in the daily totals", "1 judged by day only", "That needs calls recorded by")
	if strings.Contains(body, "healthy") {
		t.Error("six fields alone are called healthy")
	}
	d, _ := newDashboard(t, []stats.Day{answered("new", now(), 5, 0)})
	get(t, d, "/", http.StatusOK, "5 calls", "5 of 5 answered", "1 not judged", "cannot be known", "That needs")
	get(t, d, "/?engine=new", http.StatusOK, "<strong>5 calls</strong>")
}

// answered returns a day whose calls were all made in the minute that holds at.
// Each answer has one result, scores 0.8 and takes 0.48 ms.
func answered(name string, at time.Time, ok, failed int64) stats.Day {
	c := stats.Counts{Results: ok, Score: 800 * ok, LatencyMicros: 480 * (ok + failed)}
	c.ByStatus[engine.StatusOK], c.ByStatus[engine.StatusError], c.ByReason[engine.ReasonAuth] = ok, failed, failed
	return stats.Day{
		Engine: name, Start: layout.Day(at),
		Totals: stats.Totals{Queries: ok + failed, Errors: failed, ResultsReturned: ok, TotalScore: c.Score},
		Detail: &stats.Detail{
			Counts: c, Hours: []stats.Hour{{Start: at.Truncate(time.Hour), Counts: c}}, Minutes: []stats.Minute{{Start: at.Truncate(time.Minute), Counts: c}},
		},
	}
}

func TestChartsAndTotalsGiveOneValueUnderOneName(t *testing.T) {
	d, _ := newDashboard(t, []stats.Day{answered("web", now(), 6000, 6000)})
	for _, period := range []string{"minutes", "days=1", "days=7", "days=90"} {
		body := get(t, d, "/?engine=web&"+period, http.StatusOK, "auth")
		for name, want := range map[string]string{"Score per answer": "0.8", "Average latency": "0.48 ms", "Traffic": "12,000 calls", "Unanswered share": "50%"} {
			whole := matches(`<b>`+name+`</b><span><strong>(.*?)</strong>`, body)
			point := matches(`aria-label="`+name+`".* aria-valuetext=".*?: (.*?)(, usually.*?)?"`, body)
			if !slices.Equal(whole, []string{want}) || !slices.Equal(point, []string{want}) {
				t.Errorf("%s: %s is %q over the period and %q in its chart, want %s", period, name, whole, point, want)
			}
		}
	}
}

func TestTodaysChartsAndTotalsLeaveOutYesterday(t *testing.T) {
	midnight := layout.Day(now())
	d, _ := newDashboard(t, []stats.Day{answered("web", midnight.Add(-time.Minute), 700, 0), answered("web", now(), 5, 0)})
	if body := get(t, d, "/?engine=web&days=1", http.StatusOK, "<strong>5 calls</strong> today"); strings.Contains(body, "700 calls") {
		t.Error("today's chart has yesterday's calls")
	}
}

func TestTenantsFailuresHaveAPanelAndMakeNoIncident(t *testing.T) {
	day := answered("web", now(), 300, 700)
	for _, c := range []*stats.Counts{&day.Detail.Counts, &day.Detail.Hours[0].Counts, &day.Detail.Minutes[0].Counts} {
		c.Refused[engine.CauseSuspended], c.Tenant.Auth, c.Tenant.Refused = 90, 700, 90
	}
	d, _ := newDashboard(t, []stats.Day{day})
	_, panel, _ := strings.Cut(get(t, d, "/?engine=web", http.StatusOK, "No incidents", "300 of 300 answered"), "Failures of tenants’ keys")
	if !regexp.MustCompile(`(?s)auth.*>700<.*refused.*>90<`).MatchString(panel) {
		t.Errorf("the panel is %s", panel)
	}
}

func TestOldFaultIsRedUpToNow(t *testing.T) {
	wiki := simulate.Engine{Name: "wiki", Profile: simulate.Profile{CallsPerHour: 300, Results: 8, Score: 1, Latency: 90 * time.Millisecond}}
	wiki.Faults = []simulate.Fault{{From: now().Add(-100 * time.Hour), Change: func(p *simulate.Profile) { p.Latency *= 3 }}}
	d, _ := newDashboard(t, seed.Fleet(wiki).Days(now(), 40))
	for _, days := range []string{"7", "30", "90"} {
		first, _, _ := strings.Cut(get(t, d, "/?engine=wiki&days="+days, http.StatusOK, "Average latency"), "</figure>")
		if !strings.Contains(first, `class="line dot fault"`) {
			t.Errorf("over %s days, the first chart does not end in red", days)
		}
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
	old := stats.Day{Engine: "old", Start: now().AddDate(0, 0, -60), Totals: stats.Totals{Queries: 1234}}
	d, _ := newDashboard(t, []stats.Day{old, today("web", stats.Totals{Queries: 1})})
	get(t, d, "/?engine=old&days=90", http.StatusOK, "1,234")
}

func TestPlaceholderSaysWhatItNeeds(t *testing.T) {
	d := dashboard.Placeholder(dashboard.WithLabel("staging"))
	get(t, d, "/?engine=web", http.StatusServiceUnavailable, "needs Valkey", "VALKEY_URL", "staging")
	get(t, d.MetricsHandler(), "/", http.StatusServiceUnavailable, "VALKEY_URL")
}

func TestCreditsAreListedForEachDayOfThePeriod(t *testing.T) {
	var days []stats.Day
	for ago, credits := range []int64{30, 2000, 0, 7} {
		day := answered("web", now().AddDate(0, 0, -ago), 10, 0)
		day.Detail.Credits = credits
		days = append(days, day)
	}
	d, _ := newDashboard(t, days)
	_, panel, _ := strings.Cut(get(t, d, "/?engine=web&days=3", http.StatusOK, "2,030 in all"), "<h2>Credits by day")
	want := []string{days[0].Start.Format("Mon 2 Jan") + "</dt><dd>30", days[1].Start.Format("Mon 2 Jan") + "</dt><dd>2,000"}
	if got := matches(`<dt>(.*?)<svg`, panel); !slices.Equal(got, want) {
		t.Errorf("the credits are %q, want %q", got, want)
	}
}

func TestRefusalsForOurOwnRateAreShownButNotAsAnswers(t *testing.T) {
	day := answered("web", now(), 30, 10)
	day.Detail.Minutes[0].Refused[engine.CauseRate] = 60
	d, _ := newDashboard(t, []stats.Day{day})
	body := get(t, d, "/?engine=web&minutes", http.StatusOK, "\n10 of 40 calls lost (auth), 60 refused (rate)")
	if got := matches(`class="(?:other|lost)" d="M\d+,1000v-(\d+)`, body); !slices.Equal(got, []string{"700", "100"}) {
		t.Errorf("the bar's unanswered and lost parts are %q thousandths high, want 700 and 100", got)
	}
}
