package record_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/otelsearch/otelsearch/internal/record"
	"github.com/otelsearch/otelsearch/internal/schema"
)

// trackedProvider returns a provider like a kit's, and a function that tracks it again after a drain.
func trackedProvider() (_ *sdkmetric.MeterProvider, track func()) {
	var scope attribute.Set
	view := func(i sdkmetric.Instrument) (sdkmetric.Stream, bool) {
		if record.Track(i.Scope.Attributes); i.Scope.Name == schema.Scope {
			scope = i.Scope.Attributes
		}
		return sdkmetric.Stream{}, false
	}
	return sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader()), sdkmetric.WithView(view)), func() { record.Track(scope) }
}

func TestOnlyATrackedProviderCountsRunningCalls(t *testing.T) {
	provider, _ := trackedProvider()
	tracked, _ := record.For(provider, "e")
	plain, _ := record.For(sdkmetric.NewMeterProvider(), "e")
	if !tracked.Begin(nil) || plain.Begin(nil) {
		t.Error("the wrong calls are awaited")
	}
}

var untouchedGlobal = otel.GetMeterProvider()

func TestEngineWrappedBeforeTheGlobalProviderIsSetIsTracked(t *testing.T) {
	if otel.GetMeterProvider() != untouchedGlobal {
		t.Skip("OTel delegates only once in a process")
	}
	provider, _ := trackedProvider()
	early, _ := record.For(otel.GetMeterProvider(), "e")
	otel.SetMeterProvider(provider)
	if !early.Begin(nil) {
		t.Error("the call is not awaited")
	}
	if late, _ := record.For(provider, "e"); late != early {
		t.Error("the engine has two records")
	}
}

// The call is held for the last of many records, and begins in the first while Drain
// is looking through them. With an ended context, Drain looks once.
func TestDrainNeverMissesAHeldCallAsItBegins(t *testing.T) {
	provider, track := trackedProvider()
	records := make([]*record.Record, schema.MaxEngines)
	for i := range records {
		records[i], _ = record.For(provider, fmt.Sprint("e", i))
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for round := range 200 {
		track()
		var hold record.Hold
		hold.Take(records[len(records)-1])
		begun := make(chan bool, 1)
		time.AfterFunc(time.Duration(round)*time.Microsecond, func() { begun <- records[0].Begin(&hold) })
		for last := false; !last; {
			last = len(begun) > 0
			if record.Drain(ended, provider) == nil {
				t.Fatalf("round %d: the call was missed", round)
			}
		}
		records[0].End()
		if awaited, err := <-begun, record.Drain(ended, provider); !awaited || err != nil {
			t.Fatalf("round %d: awaited is %v, and after its end: %v", round, awaited, err)
		}
	}
}
