//go:build linux

package main

import (
	"bytes"
	"context"
	"net/http"
	"os"
	"runtime"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/platinummonkey/go-concurrency-limits/core"
	"github.com/platinummonkey/go-concurrency-limits/limit"
	"github.com/platinummonkey/go-concurrency-limits/limiter"
	"github.com/platinummonkey/go-concurrency-limits/strategy"
	"github.com/zeromicro/go-zero/core/load"
	"github.com/zeromicro/go-zero/core/logx"
	"github.com/zeromicro/go-zero/core/stat"

	"github.com/otelsearch/otelsearch/overload"
)

// guards are the protections to compare, each with its default settings.
var guards = map[string]func(next http.Handler) (http.Handler, error){
	"none": func(next http.Handler) (http.Handler, error) { return next, nil },

	"deadline": func(next http.Handler) (http.Handler, error) { //nolint:unparam // the map's type
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
			defer cancel()
			next.ServeHTTP(w, r.WithContext(ctx))
		}), nil
	},

	"otelsearch": func(next http.Handler) (http.Handler, error) {
		guard, err := overload.New()
		if err != nil {
			return nil, err
		}
		return guard.Handler(next), nil
	},

	"failsafe-go":           peer(failsafe),
	"go-concurrency-limits": peer(concurrencyLimits),
	"go-zero":               peer(goZero),
}

// An acquire asks a limiter for a permit. done is nil if it is refused.
type acquire func(context.Context) (done func(ok bool))

// peer puts a limiter in front of a handler so that it can see the load. These
// limiters count the requests in flight, and Go runs a short handler to its end
// before it starts the next, so the count would stay at one. Yielding once after
// admission lets the waiting requests reach the limiter.
func peer(newLimiter func() (acquire, error)) func(http.Handler) (http.Handler, error) {
	return func(next http.Handler) (http.Handler, error) {
		acquire, err := newLimiter()
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			done := acquire(r.Context())
			if done == nil {
				w.WriteHeader(http.StatusTooManyRequests)
				return
			}
			runtime.Gosched()
			next.ServeHTTP(w, r)
			done(r.Context().Err() == nil)
		}), err
	}
}

func failsafe() (acquire, error) {
	l := adaptivelimiter.NewWithDefaults[struct{}]()
	return func(context.Context) func(bool) {
		permit, ok := l.TryAcquirePermit()
		if !ok {
			return nil
		}
		return either(permit.Record, permit.Drop)
	}, nil
}

func concurrencyLimits() (acquire, error) {
	l, err := limiter.NewDefaultLimiterWithDefaults("search", strategy.NewSimpleStrategy(20),
		limit.NoopLimitLogger{}, core.EmptyMetricRegistryInstance)
	return func(ctx context.Context) func(bool) {
		listener, ok := l.Acquire(ctx)
		if !ok {
			return nil
		}
		return either(listener.OnSuccess, listener.OnDropped)
	}, err
}

// go-zero logs every refusal, and its CPU usage from the moment it is imported.
func init() {
	logx.Disable()
	stat.SetReporter(nil)
}

func goZero() (acquire, error) {
	// It reads the whole machine's CPU, so its 90% is scaled to the server's cores.
	cpuinfo, err := os.ReadFile("/proc/cpuinfo")
	if err != nil {
		return nil, err
	}
	machine := bytes.Count(cpuinfo, []byte("processor\t"))
	shedder := load.NewAdaptiveShedder(load.WithCpuThreshold(int64(900 * runtime.NumCPU() / machine)))
	return func(context.Context) func(bool) {
		promise, err := shedder.Allow()
		if err != nil {
			return nil
		}
		return either(promise.Pass, promise.Fail)
	}, nil
}

func either(succeeded, failed func()) func(bool) {
	return func(ok bool) {
		if ok {
			succeeded()
		} else {
			failed()
		}
	}
}
