package main

import (
	"strings"
	"syscall"
	"testing"

	"github.com/alicebob/miniredis/v2"

	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
)

func TestDemoShowsTheWholeLoopAndLeavesValkeyAlone(t *testing.T) {
	valkey := miniredis.RunT(t)
	p := start(t, []string{"VALKEY_URL=" + valkey.Addr()}, "-demo")
	valkeytest.Eventually(t, "remote is rested", func() bool {
		_, body := get(t, p.url+"/?q=read+file")
		return strings.Contains(body, "<b>remote</b>: it keeps failing")
	})
	p.await(`stale.*degraded.*[Oo]ff.topic`)
	p.await(`learned from the links`)
	valkeytest.Eventually(t, "remote is back", func() bool { return !p.search("read file").Partial })

	a := p.search("fmt.Prinln")
	if w := a.Weights; w[staleName] >= w[bleveName]/2 || a.Results[0].Title != "fmt.Println" {
		t.Errorf("got %+v, want stale distrusted, and the typo still forgiven", a)
	}
	for _, path := range []string{"/", "/stats/"} {
		if _, body := get(t, p.url+path); !strings.Contains(body, "is simulated") {
			t.Errorf("%s does not say that history is simulated", path)
		}
	}
	for _, name := range engineNames {
		if strings.Contains(p.printed(), name+" is degraded") {
			t.Errorf("%s is blamed, and is not broken", name)
		}
	}
	if code := p.stop(syscall.SIGTERM); code != 0 {
		t.Errorf("exit code %d", code)
	}
	if n := valkey.TotalConnectionCount(); n != 0 {
		t.Errorf("the demo made %d connections to VALKEY_URL", n)
	}
}
