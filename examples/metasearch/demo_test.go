package main

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/alicebob/miniredis/v2"

	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
)

func TestDemoShowsTheWholeLoopAndLeavesValkeyAlone(t *testing.T) {
	t.Parallel() // it mostly waits
	valkey := miniredis.RunT(t)
	p := start(t, []string{"VALKEY_URL=" + valkey.Addr()}, "-demo")
	answeredBy := func(a answer, name string) bool { return !a.Partial && slices.Contains(a.Results[0].Engines, name) }
	valkeytest.Eventually(t, "remote is suspended, and bleve stands in", func() bool {
		a := p.search("read file")
		return a.Faults[remoteName] == "suspended" && answeredBy(a, bleveName)
	})
	p.await(`stale.*[Oo]ff.topic`)
	p.await(`learned from the links.*stale`)
	var a answer
	valkeytest.Eventually(t, "remote is back, and is regaining its weight", func() bool {
		a = p.search("read file")
		return answeredBy(a, remoteName) && a.Faults[remoteName] != "suspended" && a.Weights[remoteName] > 0.5
	})
	for _, name := range engineNames {
		if a.Weights[name] < 0.75 || a.Faults[name] != "" || strings.Contains(p.printed(), name+" is degraded") {
			t.Errorf("%s is not broken, and the answer has %v and %v", name, a.Weights, a.Faults)
		}
	}
	if a.Weights[staleName] > 0.1 || a.Faults[staleName] == "" {
		t.Errorf("stale is broken, and the answer has %v and %v", a.Weights, a.Faults)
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

	t.Logf("the demo's weights are %v", a.Weights)
	engines := sharedEngines()
	engines[staleName], engines[remoteName] = scrambled(engines[bleveName], sharedDocs()), engines[bleveName]
	checkRelevance(t, serveKit(t, newKit(t), engines, a.Weights))
}
