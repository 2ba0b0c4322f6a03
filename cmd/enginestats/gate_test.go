package main

import (
	"log/slog"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/gate"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
	"github.com/otelsearch/otelsearch/stats"
)

func TestAnOperatorSeesASuspensionAndEndsIt(t *testing.T) {
	database(t)
	_, stderr := enginestats(t, 0, "gate")
	contains(t, stderr, "no engine is suspended or has a quota")

	g, err := gate.New(gate.WithLimits("=paid", gate.Limits{PerDay: 2000, PerMonth: 1e12}), gate.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		t.Fatal(err)
	}
	defer g.Close()
	call := func(name string, v engine.Verdict) error {
		permit, err := g.Admit(t.Context(), name)
		if err == nil {
			permit.Done(v, time.Millisecond)
		}
		return err
	}
	_ = call("=paid", engine.Verdict{})
	_ = call("brave", engine.Verdict{Status: engine.StatusRateLimited, Reason: engine.ReasonQuota, RetryAfter: time.Hour})
	valkeytest.Eventually(t, "both are shown", func() bool {
		out, _ := enginestats(t, 0, "gate", "--format", "json")
		return len(decode[stats.Gate](t, out)) == 2
	})

	out, _ := enginestats(t, 0, "gate")
	contains(t, out, `^ENGINE +SUSPENDED FOR`, `\n=paid( +-){3} +day +2,000 +1,999 `, ` month +1,000,000,000,000 +999,999,999,999 +- +\w+ 1 00:00:00 UTC\n`, `\nbrave +quota .*UTC( +-){5}\n$`)
	out, _ = enginestats(t, 0, "gate", "=paid", "--format", "csv")
	contains(t, out, `^engine,.*\n'=paid,,,,day,2000,1999,.*\n'=paid,,,,month,.*Z\n$`)

	out, stderr = enginestats(t, exitFailed, "resume", "Brave", "brave")
	contains(t, out, `^resumed brave, which was suspended \(quota\)\n$`)
	contains(t, stderr, `not suspended: "Brave"`)
	valkeytest.Eventually(t, "calls pass again", func() bool { return call("brave", engine.Verdict{}) == nil })
}
