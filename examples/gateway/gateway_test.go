package main

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/fanout"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
	"github.com/otelsearch/otelsearch/quality"
)

func TestGatewayKeepsLimitsRestsAnEngineLearnsAndTells(t *testing.T) {
	f := startFleet(t, 2)
	start := time.Now()
	valkeytest.Eventually(t, "a page that all three found comes first", func() bool {
		hits := f.search().Hits
		return len(hits) > 0 && slices.Equal(hits[0].Engines, []string{"news", "paid", "web"})
	})
	for range 100 {
		f.search()
	}

	paid := f.apis["paid"]
	paid.fail(status(http.StatusUnauthorized))
	searches, requests := f.searches.Load(), paid.requests.Load()
	valkeytest.Eventually(t, "the webhook hears of the bad key", func() bool {
		answer := f.search()
		if !slices.ContainsFunc(answer.Missing, func(m fanout.Missing) bool { return m.Engine == "paid" }) {
			t.Fatalf("the answer does not say that paid is missing: %+v", answer)
		}
		return strings.Contains(f.posted(), "paid")
	})
	if searches, requests = f.searches.Load()-searches, paid.requests.Load()-requests; requests > searches/2 {
		t.Errorf("%d of %d searches went to an API that refuses the key", requests, searches)
	}
	if !strings.Contains(f.posted(), "auth") {
		t.Errorf("the webhook was not told why: %s", f.posted())
	}
	if got, most := f.apis["news"].requests.Load(), 5*time.Since(start).Seconds()+5; float64(got) > most {
		t.Errorf("news got %d requests, and its limit allows %.0f", got, most)
	}

	trust := map[string]float64{}
	for _, c := range quality.Calibrate(f.stop(), time.Now()) {
		trust[c.Engine] = c.Trust
	}
	if trust["web"] != 1 || trust["paid"] >= 1 {
		t.Errorf("trust is %v, want web, whose pages were opened, ahead of paid", trust)
	}
}
