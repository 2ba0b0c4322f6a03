package gate_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/gate"
	"github.com/otelsearch/otelsearch/internal/testkit/logtest"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
)

func TestBadOptionsAreNamed(t *testing.T) {
	for want, opt := range map[string]gate.Option{
		"an option is nil":      nil,
		"logger is nil":         gate.WithLogger(nil),
		"meter provider is nil": gate.WithMeterProvider(nil),
		"time zone is nil":      gate.WithLocation(nil),
		"invalid Valkey URL":    gate.WithURL("http://example.com"),
		"key prefix":            gate.WithPrefix("{a}"),
	} {
		if _, err := gate.New(opt); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestItWorksAndClosesWithAValkeyThatWasNeverThere(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	t.Setenv("VALKEY_URL", valkeytest.FreeAddr(t))
	log := new(logtest.Log)
	g, err := gate.New(gate.WithLogger(log.Logger()))
	if err != nil {
		t.Fatal(err)
	}
	defer g.Close()
	search := through(t, g, (&mock{err: retryAfter(time.Hour)}).search)
	if _ = untilRefused(t, search); !g.Resume(name) || refused(search(t.Context())) {
		t.Error("Resume does not end this replica's suspension")
	}
	valkeytest.Eventually(t, "it says so", func() bool { return log.Count("cannot use Valkey") == 1 })
}

func TestAHealthyCallAllocatesNothing(t *testing.T) {
	g := newGate(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	if n := testing.AllocsPerRun(1000, func() {
		permit, _ := g.Admit(ctx, name)
		permit.Done(engine.Verdict{}, ms)
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
