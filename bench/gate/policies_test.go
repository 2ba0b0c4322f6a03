package gate

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/sony/gobreaker/v2"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/gate"
	"github.com/otelsearch/otelsearch/internal/testkit/traffic"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
)

var realTime = flag.Bool("real", false, "run the gate alone, in real time and on a valkey-server from PATH")

type none struct{}

// A policy puts one replica's protection in front of an engine.
type policy struct {
	name    string
	protect func(*testing.T, traffic.Search, []gate.Option) traffic.Search
}

var (
	unprotected = policy{"nothing", func(_ *testing.T, search traffic.Search, _ []gate.Option) traffic.Search { return search }}

	ours = policy{"gate", func(t *testing.T, search traffic.Search, opts []gate.Option) traffic.Search {
		g, err := gate.New(opts...)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = g.Close() })
		return func(ctx context.Context) error {
			permit, err := g.Admit(ctx, "engine")
			if err != nil {
				return err
			}
			start := time.Now()
			err = search(ctx)
			permit.Done(engine.Judge(err), time.Since(start))
			return err
		}
	}}
)

// gobreakerWith has gobreaker's defaults, which open it after six failures in a
// row, except for how long it stays open. Its own default is a minute.
func gobreakerWith(open time.Duration) policy {
	return policy{fmt.Sprint("gobreaker, open ", open), func(_ *testing.T, search traffic.Search, _ []gate.Option) traffic.Search {
		breaker := gobreaker.NewCircuitBreaker[none](gobreaker.Settings{Timeout: open})
		return func(ctx context.Context) error {
			_, err := breaker.Execute(func() (none, error) { return none{}, search(ctx) })
			return err
		}
	}}
}

// failsafeWith is failsafe-go's breaker, opened by so many failures in a row, and
// perhaps its adaptive limiter, with the defaults.
func failsafeWith(failures uint, open time.Duration, limiter bool) policy {
	name := fmt.Sprintf("failsafe-go, %d failures, open %v", failures, open)
	if limiter {
		name += ", limiter"
	}
	return policy{name, func(_ *testing.T, search traffic.Search, _ []gate.Option) traffic.Search {
		var policies []failsafe.Policy[none]
		if limiter {
			policies = append(policies, adaptivelimiter.NewBuilder[none]().Build())
		}
		executor := failsafe.With(append(policies, circuitbreaker.NewBuilder[none]().WithFailureThreshold(failures).WithDelay(open).Build())...)
		return func(ctx context.Context) error { return executor.Run(func() error { return search(ctx) }) }
	}}
}

func refused(err error) bool {
	return errors.Is(err, engine.ErrRefused) || errors.Is(err, gobreaker.ErrOpenState) || errors.Is(err, gobreaker.ErrTooManyRequests) ||
		errors.Is(err, circuitbreaker.ErrOpen) || errors.Is(err, adaptivelimiter.ErrExceeded)
}

// with runs body, whose protect function starts one more replica of a fleet.
func (p policy) with(t *testing.T, body func(protect func(traffic.Search) traffic.Search)) {
	run := func(t *testing.T) {
		opts := []gate.Option{gate.WithLogger(slog.New(slog.DiscardHandler))}
		if *realTime {
			opts = append(opts, gate.WithURL(valkeytest.Start(t).Addr))
		} else if p.name == ours.name {
			client, _ := traffic.VirtualValkey(t)
			opts = append(opts, gate.WithClient(client))
		}
		body(func(search traffic.Search) traffic.Search { return p.protect(t, search, opts) })
	}
	if *realTime {
		run(t)
	} else {
		synctest.Test(t, run)
	}
}

// run sends a load through so many replicas to the engine that makeEngine returns.
func (p policy) run(t *testing.T, replicas int, load traffic.Load, makeEngine func() traffic.Search) (calls traffic.Calls) {
	p.with(t, func(protect func(traffic.Search) traffic.Search) {
		var search traffic.Search
		var fleet []traffic.Search
		random := rand.New(rand.NewPCG(load.Seed, 0))
		for range replicas { // started at odd moments, as in life
			fleet = append(fleet, protect(func(ctx context.Context) error { return search(ctx) }))
			time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
		}
		search = makeEngine()
		calls = load.Run(fleet)
	})
	return calls
}
