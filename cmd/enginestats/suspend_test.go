package main

import (
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/gate"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
)

func TestAnOperatorSuspendsAnEngineAndResumesIt(t *testing.T) {
	database(t)
	for want, args := range map[string][]string{
		"--for is 0s": {"brave", "--for", "0"}, "--for is -1h": {"brave", "--for=-1h"}, "contains a brace": {"{a}"},
	} {
		_, stderr := enginestats(t, exitFailed, append([]string{"suspend"}, args...)...)
		contains(t, stderr, want)
	}
	out, _ := enginestats(t, 0, "suspend", "bing", "--for", "90m")
	contains(t, out, `^suspended bing until \w+ \d+ [\d:]+ UTC\n$`)
	out, _ = enginestats(t, 0, "suspend", "brave")
	contains(t, out, `^suspended brave until it is resumed\n$`)
	out, _ = enginestats(t, 0, "gate")
	contains(t, out, `\nbing +operator `, `\nbrave +operator `)

	g, err := gate.New(gate.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		t.Fatal(err)
	}
	defer g.Close()
	halted := func(name string) bool {
		permit, err := g.Admit(t.Context(), name)
		if err == nil {
			permit.Done(engine.Verdict{}, time.Millisecond)
		}
		refusal, ok := errors.AsType[*engine.RefusedError](err)
		return ok && refusal.Operator
	}
	valkeytest.Eventually(t, "a new replica refuses calls", func() bool { return halted("brave") && halted("bing") })
	out, _ = enginestats(t, 0, "resume", "brave")
	contains(t, out, `^resumed brave, which was suspended \(operator\)\n$`)
	valkeytest.Eventually(t, "only its calls pass again", func() bool { return !halted("brave") && halted("bing") })
}

func TestSuspendWarnsOfAMisspeltName(t *testing.T) {
	startReplica(t).call("brave", 1, engine.Outcome{Results: 1}, nil)
	out, stderr := enginestats(t, 0, "suspend", "brave", "bravo")
	contains(t, out, `^suspended brave .*\nsuspended bravo `)
	contains(t, stderr, `^enginestats: "bravo" has no stats since yesterday; check the name and --prefix\n$`)
}
