package main

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch"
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
	contains(t, out, `^ENGINE +SUSPENDED FOR`, `\n=paid( +-){3} +day +2,000 +1,999 `, ` month +1,000,000,000,000 +999,999,999,999 +- +\w+ 1 00:00:00 UTC +=paid\n`, `\nbrave +quota .*UTC( +-){6}\n$`)
	out, _ = enginestats(t, 0, "gate", "=paid", "--format", "csv")
	contains(t, out, `^engine,.*\n'=paid,,,,day,2000,1999,.*\n'=paid,,,,month,.*Z,'=paid\n$`)

	out, stderr = enginestats(t, exitFailed, "resume", "Brave", "brave")
	contains(t, out, `^resumed brave, which was suspended \(quota\)\n$`)
	contains(t, stderr, `not suspended: "Brave"`)
	valkeytest.Eventually(t, "calls pass again", func() bool { return call("brave", engine.Verdict{}) == nil })
}

func TestAnOperatorSetsWhatAnAccountHasUsed(t *testing.T) {
	database(t)
	_, stderr := enginestats(t, exitFailed, "gate", "paid", "--used-month", "5")
	contains(t, stderr, `account "paid" has no quota for the month; first start a replica`)

	g, err := gate.New(gate.WithLimits("paid", gate.Limits{PerMonth: 100}), gate.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		t.Fatal(err)
	}
	defer g.Close()
	web, err := otelsearch.Wrap("web", engine.Func(func(context.Context, engine.Query) (engine.Response, error) { return engine.Response{}, nil }),
		engine.Describe, otelsearch.WithGate(g),
		otelsearch.WithCharge(func(context.Context, engine.Query) engine.Charge { return engine.Charge{Account: "paid"} }))
	if err != nil {
		t.Fatal(err)
	}
	passed := 0
	spend := func(want int) {
		t.Helper()
		valkeytest.Eventually(t, "what is left is spent", func() bool {
			_, err := web.Search(t.Context(), engine.Query{})
			if err == nil {
				passed++
			}
			return err != nil && passed >= want
		})
		if passed != want {
			t.Fatalf("%d calls passed, want %d", passed, want)
		}
	}
	if _, err := web.Search(t.Context(), engine.Query{}); err != nil {
		t.Fatal(err)
	}

	out, _ := enginestats(t, 0, "gate", "paid", "--used-month", "95")
	contains(t, out, `\npaid( +-){3} +month +100 +5 +- .* paid\n$`)
	spend(5)
	enginestats(t, 0, "gate", "paid", "--used-month", "97") // less than the replica knows
	spend(8)

	for want, args := range map[string][]string{
		`"web" is an engine; name its account, such as "paid"`: {"web", "--used-month", "1"},
		`has no quota for the day`:                             {"paid", "--used-month", "1", "--used-day", "1"},
		`--used-day needs the name of one account`:             {"--used-day", "1"},
		`--used-month is -1; want 0 to`:                        {"paid", "--used-month", "-1"},
	} {
		_, stderr := enginestats(t, exitFailed, append([]string{"gate"}, args...)...)
		contains(t, stderr, want)
	}
	out, _ = enginestats(t, 0, "gate")
	contains(t, out, `^ENGINE .*\nweb( +-){3} +month +100 +0 .* paid\n$`)
}
