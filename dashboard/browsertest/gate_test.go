package browsertest

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/exporter"
	"github.com/otelsearch/otelsearch/gate"
	"github.com/otelsearch/otelsearch/internal/testkit/seed"
)

func TestOverviewShowsWhoIsDownOrRestingAndTheQuotaLeft(t *testing.T) {
	b := newTab(t, seed.Sample(time.Now().UTC().Truncate(time.Minute), 30)) // this minute has only real calls
	exp, err := exporter.New(exporter.WithURL(b.valkey.Addr))
	b.check(err)
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter.NewReader(exp)))
	defer func() { b.check(provider.Shutdown(context.Background())) }()
	g, err := gate.New(gate.WithURL(b.valkey.Addr), gate.WithLimits("web", gate.Limits{PerMonth: 2_000_000}))
	b.check(err)
	defer g.Close()

	search := func(name string, calls int, answer *http.Response) {
		api := engine.Func(func(context.Context, string) (int, error) { return 10, engine.CheckResponse(answer) })
		describe := func(_ string, n int) engine.Outcome { return engine.Outcome{Results: n, AvgScore: 0.8} }
		counted, err := otelsearch.Wrap(name, api, describe, otelsearch.WithGate(g), otelsearch.WithMeterProvider(provider))
		b.check(err)
		for range calls {
			_, _ = counted.Search(t.Context(), "otters") // the page is to tell what came of it
		}
	}
	search("web", 3, &http.Response{StatusCode: http.StatusOK})
	search("products", 20, &http.Response{StatusCode: http.StatusUnauthorized})
	search("videos", 1, &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"600"}}})
	b.check(provider.ForceFlush(t.Context()))

	row := func(name, text string) string {
		return fmt.Sprintf(`/%s/s.test(document.querySelector("article[data-key=%s]")?.textContent)`, text, name)
	}
	b.do(chromedp.EmulateViewport(1100, 600))
	b.open("")
	b.until(row("products", `down.*and 17 refused.*Every call has failed.*auth`))
	b.until(row("videos", `resting.*Resting since.*rate limited.*next trial call is at`))
	b.until(row("web", `1,999,997 of 2,000,000 calls left`))
	b.screenshot("light-gate")
	b.do(chromedp.EmulateViewport(360, 600))
	b.screenshot("phone-gate")

	g.Resume("videos")
	b.until("!" + row("videos", `Resting`))
}
