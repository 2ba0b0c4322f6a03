package gate_test

import (
	"flag"
	"testing"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/gate"
	"github.com/otelsearch/otelsearch/internal/testkit/traffic"
	"github.com/otelsearch/otelsearch/retry"
)

var seeds = flag.Uint64("seeds", 30, "how many scenarios TestProtectionDoesNoHarm draws")

func gateAndRetry(t *testing.T, g *gate.Gate, search traffic.Search) traffic.Search {
	return asSearch(retry.Wrap(wrap(t, name, g, search, otelsearch.WithCharge(traffic.Charge[none]))))
}

// keeps fails the test unless the gate and retry keep 99% of the answers that a bare run
// gets, outside the engine's real outage and the rest after it.
func keeps(t *testing.T, s traffic.Scenario) {
	t.Helper()
	bubble(t, s.Load.Seed, func(t *testing.T) {
		bare, valkey := s.Run(traffic.Bare), gate.WithURL("")
		if s.Replicas > 1 {
			valkey = sharing(t)
		}
		protected := s.Run(func(search traffic.Search) traffic.Search { return gateAndRetry(t, newGate(t, valkey), search) })
		if kept, of := s.Kept(bare, protected); kept*100 < of*99 {
			t.Errorf("seed %d kept %d answers of %d: %v", s.Load.Seed, kept, of, s)
		}
	})
}

func TestProtectionDoesNoHarm(t *testing.T) {
	for seed := range *seeds {
		keeps(t, traffic.Draw(seed))
	}
}
