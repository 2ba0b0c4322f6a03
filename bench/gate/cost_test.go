package gate

import (
	"context"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/sony/gobreaker/v2"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/gate"
)

// What each adds to a healthy call that has a deadline. Wrap measures the latency
// whether or not there is a gate.
func BenchmarkHealthyCall(b *testing.B) {
	ctx, cancel := context.WithTimeout(b.Context(), time.Hour)
	defer cancel()

	b.Run("gate", func(b *testing.B) {
		g, err := gate.New(gate.WithURL(""))
		if err != nil {
			b.Fatal(err)
		}
		defer g.Close()
		for b.Loop() {
			permit, _ := g.Admit(ctx, "engine")
			permit.Done(engine.Verdict{}, ms)
		}
	})
	b.Run("gobreaker", func(b *testing.B) {
		breaker := gobreaker.NewCircuitBreaker[none](gobreaker.Settings{})
		for b.Loop() {
			_, _ = breaker.Execute(func() (none, error) { return none{}, nil })
		}
	})
	b.Run("failsafe-go breaker alone", func(b *testing.B) {
		breaker := circuitbreaker.NewWithDefaults[none]()
		for b.Loop() {
			if breaker.TryAcquirePermit() {
				breaker.RecordSuccess()
			}
		}
	})
	b.Run("failsafe-go breaker and limiter", func(b *testing.B) {
		executor := failsafe.With(adaptivelimiter.NewBuilder[none]().Build(), circuitbreaker.NewWithDefaults[none]())
		for b.Loop() {
			_ = executor.Run(func() error { return nil })
		}
	})
}
