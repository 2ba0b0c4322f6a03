package browsertest

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/exporter"
	"github.com/otelsearch/otelsearch/fallback"
	"github.com/otelsearch/otelsearch/gate"
	"github.com/otelsearch/otelsearch/internal/gatestore"
	"github.com/otelsearch/otelsearch/internal/testkit/seed"
	"github.com/otelsearch/otelsearch/internal/testkit/simulate"
	"github.com/otelsearch/otelsearch/internal/valkeyconn"
	"github.com/otelsearch/otelsearch/stats"
)

// A replica is a server that counts and gates its searches in the tab's Valkey.
type replica struct {
	*tab
	provider *sdkmetric.MeterProvider
	gate     *gate.Gate
}

func newReplica(b *tab, opts ...gate.Option) *replica {
	exp, err := exporter.New(exporter.WithURL(b.valkey.Addr), exporter.WithLocation(layout.Location))
	b.check(err)
	r := &replica{tab: b, provider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter.NewReader(exp, exporter.WithInterval(time.Second))))}
	r.gate, err = gate.New(append(opts, gate.WithURL(b.valkey.Addr), gate.WithLocation(layout.Location))...)
	b.check(err)
	b.t.Cleanup(func() {
		b.check(r.gate.Close())
		b.check(r.provider.Shutdown(context.Background()))
	})
	return r
}

// An api is a mock provider behind otelsearch.Wrap and the gate.
type api struct {
	engine.Engine[string, int]
	status atomic.Int32 // of its HTTP answers; 0 for a call that never returns by itself
}

func (r *replica) api(name string, status int32, opts ...otelsearch.Option) *api {
	a := new(api)
	a.status.Store(status)
	search := engine.Func(func(ctx context.Context, _ string) (int, error) {
		status := int(a.status.Load())
		answer := &http.Response{StatusCode: status}
		switch status {
		case 0:
			<-ctx.Done()
			return 0, ctx.Err()
		case http.StatusNoContent:
			return 0, nil
		case http.StatusTooManyRequests:
			answer.Header = http.Header{"Retry-After": {"600"}}
		}
		return 10, engine.CheckResponse(answer)
	})
	describe := func(_ string, n int) engine.Outcome { return engine.Outcome{Results: n, AvgScore: 0.8} }
	var err error
	a.Engine, err = otelsearch.Wrap(name, search, describe, append(opts, otelsearch.WithGate(r.gate), otelsearch.WithMeterProvider(r.provider))...)
	r.check(err)
	return a
}

// ask makes a number of searches, and returns how many failed.
func (r *replica) ask(e engine.Engine[string, int], searches int) (failed int) {
	for range searches {
		if _, err := e.Search(r.t.Context(), "otters"); err != nil {
			failed++
		}
	}
	return failed
}

// keepAsking makes ten searches a second until the test ends. It cancels each after patience.
func (r *replica) keepAsking(e engine.Engine[string, int], patience time.Duration) {
	var running sync.WaitGroup
	r.t.Cleanup(running.Wait)
	running.Go(func() {
		for tick := time.Tick(100 * time.Millisecond); r.t.Context().Err() == nil; <-tick {
			ctx, cancel := context.WithCancel(context.Background())
			timer := time.AfterFunc(patience, cancel)
			_, _ = e.Search(ctx, "otters") // the page is to say how it went
			timer.Stop()
			cancel()
		}
	})
}

// row selects an engine's row on the overview.
func row(name string) string { return "article" + keyed(name) }

func (b *tab) hasState(name, state string) {
	b.t.Helper()
	b.match("the metrics", b.metrics(), fmt.Sprintf(`otelsearch_engine_state\{engine=%q,state=%q\} 1`, name, state))
}

func TestLiveOutageKeepsTheProvidersLatestReasonAndEndsAsOneIncident(t *testing.T) {
	t.Parallel()
	// Earlier short outages must not make this one usual.
	flaky := steady("flaky")
	flaky.CallsPerHour = 3600 // a minute of a few calls rightly has a wide usual range
	for _, ago := range []time.Duration{150, 120, 90, 60, 30} {
		flaky.Faults = append(flaky.Faults, outage(ago*time.Minute, 3*time.Minute, engine.ReasonNone))
	}
	b := newTab(t, history(now().Truncate(time.Minute), 3, flaky))
	r := newReplica(b)
	provider := r.api("flaky", http.StatusServiceUnavailable)
	r.keepAsking(provider, time.Minute)

	b.open("")
	b.shows(row("flaky"), `^flaky down .*stays suspended.*enginestats resume flaky`)
	b.hasState("flaky", "degraded")
	provider.status.Store(http.StatusUnauthorized)
	b.match("the row", b.shows(row("flaky")+" .finding", `auth`), ".", "reason: suspended")
	b.shows(row("flaky"), `main reason: auth[^.]*\. It stays suspended`)
	b.match("the metrics", b.metrics(), `otelsearch_incident_start_timestamp_seconds\{engine="flaky",reason="auth"\}`)

	b.click(row("flaky") + " a")
	b.has(".periods [aria-current]", "^3 hours$")
	b.has(".incidents", `^6 incidents over 3 hours \S+ to now [\d,]+ lost \(auth\)`)
	b.has(keyed("Unanswered share")+" rect:nth-last-of-type(n+4)", "usually", "0% to 100%")
	b.screenshots("incident")

	provider.status.Store(http.StatusOK)
	r.gate.Resume("flaky")
	text := b.shows(".title, .present", "Recovered|healthy")
	b.match("the status", text, `^flaky healthy .*Recovered at \S+ \(auth\)\. In the last 24 hours, 6 incidents`, "Unanswered share is", "suspen")
	b.has(".incidents", "^6 incidents over 3 hours", "to now")
	b.has(".periods [aria-current]", "^3 hours$") // the period stays under the reader
	b.hasState("flaky", "healthy")
}

func TestLiveFleetShowsQuotasChainsAndSuspensions(t *testing.T) {
	t.Parallel()
	before := now().Truncate(time.Minute)
	days := slices.DeleteFunc(seed.Sample(before, 30), func(d stats.Day) bool { return d.Engine == "wiki" })
	b := newTab(t, append(days, history(before, 20, steady("cheap"), steady("images"))...))
	r := newReplica(b, gate.WithLimits("cheap", gate.Limits{PerDay: 128}), gate.WithLimits("web", gate.Limits{PerMonth: 2_000_000}))

	costsTwo := otelsearch.WithCharge(func(context.Context, string) engine.Charge { return engine.Charge{Credits: 2} })
	chain, err := fallback.New([]engine.Engine[string, int]{r.api("cheap", http.StatusOK).Engine, r.api("web", http.StatusOK, costsTwo).Engine}, fallback.WithoutHedging())
	b.check(err)
	if failed := r.ask(chain, 128+60); failed > 0 {
		t.Fatalf("%d of the chain's searches failed", failed)
	}
	r.ask(r.api("videos", http.StatusTooManyRequests), 3)
	conn, err := valkeyconn.Open(b.valkey.Addr)
	b.check(err)
	defer conn.Close()
	_, err = gatestore.New(conn, layout).Suspend(t.Context(), "images", 0) // as "enginestats suspend" does
	b.check(err)
	r.keepAsking(r.api("images", http.StatusOK), time.Minute)
	r.keepAsking(r.api("products", http.StatusUnauthorized), time.Minute)

	b.open("")
	b.shows(row("cheap"), `^cheap (down|degraded) .*and 60 refused 128 credits.*quota.*0 of 128 credits left.*used its answer in 128 of 188 searches today, and passed it over in the rest \(60 refused\)`)
	b.has(row("cheap"), ".", "128 of 128 answered")
	b.hasState("cheap", "degraded")
	b.match("the metrics", b.metrics(), `otelsearch_incident_lost_calls\{engine="cheap"\} 60\n`)
	if b.box(row("cheap")+" .lost").Height < 3 {
		t.Error("the refused calls are not drawn as lost")
	}
	b.shows(row("web"), `^web healthy .*120 credits.*1,999,880 of 2,000,000 credits left.*used its answer in 60 of 60 searches today\.$`)
	b.shows(row("videos"), `main reason: rate_limited.* until a trial call .*enginestats resume videos`)
	b.shows(row("products"), `^products down .*refused.*Every call has failed.*auth`)
	b.shows(row("images"), `^images paused .*refused.*operator has kept it suspended.*enginestats resume images`)
	b.hasState("images", "paused")
	b.screenshots("fleet")

	r.gate.Resume("videos")
	b.until(fmt.Sprintf(`!document.querySelector(%q).textContent.includes("resume")`, row("videos")))

	b.click(row("cheap") + " a")
	b.has(".incidents", `^1 incident over 3 hours \S+ to now 60 lost \(quota\)`)
	b.has(keyed("In fallback chains"), "answer used 128 refused 60$")
	b.do(chromedp.Focus(chromedp.CSS(keyed("Unanswered share")+" .axes")), chromedp.KeyEvent(kb.End))
	b.has(keyed("Unanswered share")+" .readout", `\d+ of \d+ calls? lost \(quota\)$`)
	b.screenshots("quota")
	b.open("?engine=images")
	b.has(keyed("Refused before dispatch"), `dispatch by an operator \d+$`)
	b.open("?engine=web")
	b.has(keyed("Credits by day"), `120 in all\. `+now().Format("Mon 2 Jan")+` 120$`)
}

func TestLiveChainShowsItsFirstEnginesMissesAndItsBackupsCalls(t *testing.T) {
	t.Parallel()
	b := newTab(t, nil)
	r := newReplica(b)
	first := r.api("first", http.StatusOK)
	chain, err := fallback.New([]engine.Engine[string, int]{first.Engine, r.api("second", http.StatusOK).Engine}, fallback.WithoutHedging())
	b.check(err)
	r.ask(chain, 30)
	first.status.Store(http.StatusNoContent)
	r.ask(chain, 10)
	b.open("")
	b.shows(row("first"), `30 of 40 searches today, and passed it over in the rest \(10 not accepted\)`)
	b.shows(row("second"), "10 of 10 searches today. It was the backup for 10 calls")
	b.click(row("second") + " a")
	b.has(keyed("Calls as a backup"), "with results 10$")
}

func TestLiveQuotaThatWillRunOutIsShownBeforehand(t *testing.T) {
	t.Parallel()
	b := newTab(t, nil)
	r := newReplica(b, gate.WithLimits("web", gate.Limits{PerDay: 1000}))
	r.ask(r.api("web", http.StatusOK), 900)
	b.open("")
	b.shows(".warning", `^web: .*100 of 1,000.*runs out`)
	b.shows(row("web"), `100 of 1,000 credits left\. At this pace it runs out`)
	b.has(row("web"), ".", "down", "degraded")
}

func TestLiveEngineThatAlwaysLosesARaceIsNotSaidToFail(t *testing.T) {
	t.Parallel()
	b := newTab(t, history(now().Truncate(time.Minute), 20, steady("slow")))
	r := newReplica(b)
	r.keepAsking(r.api("slow", 0), 50*time.Millisecond)
	b.open("")
	b.match("the row", b.shows(row("slow")+" .finding", "."), `callers have given up first.* after [\d,]+ ms`, "failed")
}

func TestLiveShareJustUnderAllIsNotPrintedAsAll(t *testing.T) {
	t.Parallel()
	b := newTab(t, nil)
	r, calls := newReplica(b), 0
	describe := func(string, int) engine.Outcome { calls++; return engine.Outcome{Results: 10, OffTopic: calls > 1} }
	web, err := otelsearch.Wrap("web", engine.Func(func(context.Context, string) (int, error) { return 10, nil }), describe, otelsearch.WithMeterProvider(r.provider))
	b.check(err)
	r.ask(web, 250)
	b.open("?engine=web&days=1")
	b.shows(keyed("Traffic")+" figcaption", "250 calls")
	b.has(keyed("Off-topic share")+" :is(figcaption, .readout)", `99\.6% today .* \(unfinished\): 99\.6%`, "100%")
	b.has(keyed("Traffic")+" .plot:has(.hole) ~ rect:last-of-type", `\d\d:00 \(unfinished\)`)
}

// steady returns an engine that answers each of its ten calls a minute.
func steady(name string) simulate.Engine {
	return simulate.Engine{Name: name, Profile: simulate.Profile{CallsPerHour: 600, Results: 10, Score: 0.8, Latency: 80 * time.Millisecond}}
}
