package main

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

func TestDemoShowsAFindingAndLeavesValkeyAlone(t *testing.T) {
	valkey := miniredis.RunT(t)
	p := start(t, []string{"VALKEY_URL=" + valkey.Addr()}, "-demo")
	p.await(`engine names is degraded: Off-topic`)
	if w := p.search("read file").Weights; w[namesName] >= w[bleveName]/2 {
		t.Errorf("the weights are %v, want names distrusted", w)
	}
	for _, path := range []string{"/", "/stats/"} {
		if _, body := get(t, p.url+path); !strings.Contains(body, "is simulated") {
			t.Errorf("%s does not say that history is simulated", path)
		}
	}
	if code := p.stop(syscall.SIGTERM); code != 0 {
		t.Errorf("exit code %d", code)
	}
	if n := valkey.TotalConnectionCount(); n != 0 {
		t.Errorf("the demo made %d connections to VALKEY_URL", n)
	}
}

func TestDemoBlamesOnlyTheBrokenEngineAtAnyTime(t *testing.T) {
	var items []knownItem
	for _, query := range demoQueries {
		items = append(items, knownItem{query: query})
	}
	healthy := must(sharedBackends())
	const day = 24 * time.Hour
	for _, start := range []time.Duration{ // from the first instant of a Saturday
		time.Second, 2*day + 20*time.Minute, 3*day + 2*time.Hour, 4*day + 15*time.Hour - 3*time.Second, day + 14*time.Hour + 50*time.Minute, 7*day - 3*time.Second,
	} {
		t.Run(fmt.Sprint(start), func(t *testing.T) {
			addr := miniredis.RunT(t).Addr()
			synctest.Test(t, func(t *testing.T) {
				time.Sleep(start)
				b := healthy
				if err := prepareDemo(t.Context(), &b, addr); err != nil {
					t.Fatal(err)
				}
				// As on a machine so slow that it makes two searches a second.
				for round := 1; round <= 6; round++ {
					record(t, b, addr, items)
					time.Sleep(5 * time.Second)
					reader := must(stats.NewReader(stats.WithURL(addr)))
					read := must(reader.Read(t.Context(), stats.Query{Days: quality.HistoryDays, HourDays: quality.HourDays}))
					reader.Close()
					for _, r := range quality.Check(read.Days, time.Now()) {
						if r.Engine != namesName && r.State != quality.Healthy || r.Engine == namesName && round == 6 && r.State != quality.Degraded {
							t.Errorf("at %v: %+v", time.Now().UTC(), r)
						}
					}
				}
			})
		})
	}
}
