package otelsearch_test

import (
	"context"
	"testing"

	"go.opentelemetry.io/otel/metric/noop"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/retry"
)

// BenchmarkVerdict shows what each way of sharing the verdict adds to a healthy
// call. Those that switch on more work for the whole process come last.
func BenchmarkVerdict(b *testing.B) {
	wrap := func(opts ...otelsearch.Option) engine.Engine[string, int] {
		e, err := otelsearch.Wrap("e", engine.Func(func(context.Context, string) (int, error) { return 10, nil }),
			func(_ string, n int) engine.Outcome { return engine.Outcome{Results: n} },
			append(opts, otelsearch.WithMeterProvider(noop.NewMeterProvider()))...)
		if err != nil {
			b.Fatal(err)
		}
		return e
	}
	run := func(name string, e engine.Engine[string, int]) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for ctx := b.Context(); b.Loop(); {
				_, _ = e.Search(ctx, "q")
			}
		})
	}
	run("plain", wrap())
	run("gate", wrap(otelsearch.WithGate(openGate{})))
	run("retry", retry.Wrap(wrap()))
	run("retry_past_a_decorator", retry.Wrap(engine.Func(wrap().Search)))
	otelsearch.NewTransport(nil)
	run("transport", wrap())
}
