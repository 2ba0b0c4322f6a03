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

// from reports whether an answer has a page that only the named API finds.
func from(name string, answer fanout.AnswerOf[page]) bool {
	return slices.ContainsFunc(answer.Hits, func(h fanout.HitOf[page]) bool { return strings.HasPrefix(h.URL, "https://"+name+".") })
}

func TestGatewayKeepsLimitsFallsBackLearnsAndTells(t *testing.T) {
	f, start := startFleet(t, 2), time.Now()
	valkeytest.Eventually(t, "a page that both found comes first, with its language and date", func() bool {
		hits := f.search().Hits
		return len(hits) > 0 && len(hits[0].Engines) == 2 && strings.Contains(hits[0].URL, "lang=en") && !hits[0].Item.Date.IsZero()
	})
	for range 30 {
		f.search()
	}

	paid := f.apis["paid"]
	paid.fault.Store(http.StatusUnauthorized)
	searches, requests := f.searches.Load(), paid.requests.Load()
	valkeytest.Eventually(t, "the webhook hears of the bad key", func() bool {
		if answer := f.search(); !from("web", answer) {
			t.Fatalf("web does not stand in for paid: %+v", answer)
		}
		return strings.Contains(f.posted(), "paid")
	})
	if searches, requests = f.searches.Load()-searches, paid.requests.Load()-requests; requests > searches/2 {
		t.Errorf("%d of %d searches went to an API that refuses the key", requests, searches)
	}
	if !strings.Contains(f.posted(), "auth") {
		t.Errorf("the webhook was not told why: %s", f.posted())
	}
	f.checkRate(start)

	trust := map[string]float64{}
	for _, c := range quality.Calibrate(f.stop(), time.Now()) {
		trust[c.Engine] = c.Trust
	}
	if trust["news"] != 1 || trust["paid"] >= 1 {
		t.Errorf("trust is %v, want news, whose pages were opened, ahead of paid", trust)
	}
}

func TestWebTakesOverOnceThePlanIsSpent(t *testing.T) {
	const plan = 9
	f := startFleet(t, 2, "-credits", "9")
	for range 2 * plan {
		if answer := f.search(); from("paid", answer) == from("web", answer) {
			t.Errorf("want the pages of either paid or web: %+v", answer)
		}
	}
	f.stop()
	f.expect("the billed credits", f.apis["paid"].billed.Load(), plan)
}

func TestNewsRouteAsksNoOtherAPI(t *testing.T) {
	f := startFleet(t, 1)
	var answer fanout.AnswerOf[page]
	if f.check(getJSON(f.urls[0]+"/news?q=otters", &answer)); !from("news", answer) {
		t.Errorf("got %+v", answer)
	}
	f.expect("the others' requests", f.apis["paid"].requests.Load()+f.apis["web"].requests.Load(), 0)
}
