package overload

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"golang.org/x/sync/errgroup"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/retry"
)

// meters is the real SDK.
type meters struct {
	*sdkmetric.MeterProvider
	reader *sdkmetric.ManualReader
}

func newMeters() meters {
	reader := sdkmetric.NewManualReader()
	return meters{sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)), reader}
}

// want checks the points that are not zero, of the instruments with a prefix.
func (m meters) want(t *testing.T, prefix string, want map[string]int64) {
	t.Helper()
	var data metricdata.ResourceMetrics
	if err := m.reader.Collect(t.Context(), &data); err != nil {
		t.Fatal(err)
	}
	got := make(map[string]int64)
	for _, scope := range data.ScopeMetrics {
		for _, metric := range scope.Metrics {
			sum, _ := metric.Data.(metricdata.Sum[int64])
			gauge, _ := metric.Data.(metricdata.Gauge[int64])
			for _, point := range append(sum.DataPoints, gauge.DataPoints...) {
				if name, ok := strings.CutPrefix(metric.Name, prefix); ok && point.Value != 0 {
					attrs := strings.NewReplacer("search.overload.", "", "search.", "").Replace(point.Attributes.Encoded(attribute.DefaultEncoder()))
					got[name+"{"+attrs+"}"] = point.Value
				}
			}
		}
	}
	if !maps.Equal(got, want) {
		t.Errorf("%s:\n got %v\nwant %v", prefix, got, want)
	}
}

type searcher = engine.Engine[string, string]

// inEitherOrder runs a test with the guard inside the recorder, then outside it.
func inEitherOrder(t *testing.T, test func(t *testing.T, r *rig, m meters, wrap func(string, searcher) searcher)) {
	for _, order := range []string{"inside", "outside"} {
		t.Run(order, func(t *testing.T) {
			scripted(t, func(t *testing.T, r *rig) {
				m := newMeters()
				record := func(name string, e searcher) searcher {
					e, err := otelsearch.Wrap(name, e, func(string, string) engine.Outcome { return engine.Outcome{} }, otelsearch.WithMeterProvider(m))
					if err != nil {
						t.Fatal(err)
					}
					return e
				}
				test(t, r, m, func(name string, e searcher) searcher {
					if order == "inside" {
						return record(name, Wrap(r.Guard, name, e))
					}
					return Wrap(r.Guard, name, record(name, e))
				})
			})
		})
	}
}

const calls = "search.engine.calls"

func TestShedCallIsRecordedAsShedAndItsSiblingsAsCanceled(t *testing.T) {
	inEitherOrder(t, func(t *testing.T, r *rig, m meters, wrap func(string, searcher) searcher) {
		group, ctx := errgroup.WithContext(t.Context())
		for name, e := range map[string]searcher{
			"costly":  r.costly(hoarder),
			"sibling": r.costly(waiter),
			"http": engine.Func(func(ctx context.Context, _ string) (string, error) {
				<-ctx.Done()
				return "", fmt.Errorf("Get: %w", context.Cause(ctx)) // as net/http does
			}),
		} {
			e = retry.Wrap(wrap(name, e), retry.WithRetryIf(func(error) bool { return true }))
			group.Go(func() error { _, err := e.Search(ctx, ""); return err })
		}
		r.step()
		if err := group.Wait(); !errors.Is(err, engine.ErrShed) {
			t.Errorf("the group ended with %v", err)
		}
		m.want(t, calls, map[string]int64{
			"{engine.name=costly,status=shed}": 1, "{engine.name=sibling,status=canceled}": 1, "{engine.name=http,status=canceled}": 1,
		})
	})
}

func TestCallsOfACancelledRequestAreShed(t *testing.T) {
	inEitherOrder(t, func(t *testing.T, r *rig, m meters, wrap func(string, searcher) searcher) {
		e := wrap("e", r.costly(waiter))
		r.serve(get(), func(_ http.ResponseWriter, req *http.Request) {
			AddBytes(req.Context(), 800*mib)
			_, _ = e.Search(req.Context(), "")
		})
		r.step()
		m.want(t, calls, map[string]int64{"{engine.name=e,status=shed}": 1})
	})
}

func overloaded(err error) bool {
	refused, ok := errors.AsType[*engine.RefusedError](err)
	return ok && refused.Cause == engine.CauseOverload
}

func TestRefusedCallIsNoQuery(t *testing.T) {
	inEitherOrder(t, func(t *testing.T, r *rig, m meters, wrap func(string, searcher) searcher) {
		reached := 0
		e := wrap("e", engine.Func(func(context.Context, string) (string, error) { reached++; return "", nil }))
		_, _ = e.Search(t.Context(), "")
		r.flood()
		if _, err := e.Search(t.Context(), ""); !overloaded(err) || reached != 1 {
			t.Errorf("got %v, and the engine was reached %d times", err, reached)
		}
		m.want(t, calls, map[string]int64{"{engine.name=e,status=ok}": 1})
	})
}

func TestMetricsTellWhatWasShedAndWhy(t *testing.T) {
	m := newMeters()
	scripted(t, func(t *testing.T, r *rig) {
		r.start(cost{bytes: 30 * mib})
		r.start(cost{bytes: 20 * mib})
		r.serve(get(), func(_ http.ResponseWriter, req *http.Request) {
			AddBytes(req.Context(), 10*mib)
			<-t.Context().Done()
		})
		r.memory = 1000 * mib
		r.step()
		_ = r.search()
		huge := post(1, false)
		huge.ContentLength = 1 << 30
		r.serve(huge, ok, ForIndexing())
		synctest.Wait()
		m.want(t, "search.overload.", map[string]int64{
			"cancellations{engine.name=costly,mode=enforced,reason=heap_usage,task=call}": 1,
			"cancellations{mode=enforced,reason=heap_usage,task=request}":                 1,
			"cancellation_limit_reached{mode=enforced,task=call}":                         1,
			"rejections{limit=memory_usage,mode=enforced,route=search}":                   1,
			"rejections{limit=request_size,mode=enforced,route=indexing}":                 1,
			"duress{resource=memory}":                                                     1,
			"lingering{task=request}":                                                     1,
		})
	}, WithMeterProvider(m), WithSettings(func(s *Settings) { s.Call.Burst = 1 }))
}

// The files in testdata are answers from OpenSearch 3.5.0.
func TestStatsHaveOpenSearchsShape(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		var check func(path string, want any)
		check = func(path string, want any) {
			if object, ok := want.(map[string]any); ok {
				delete(object, "global_io_usage") // which the guard does not watch
				for key, value := range object {
					check(path+"."+key, value)
				}
			} else if got := r.stat(path); reflect.TypeOf(got) != reflect.TypeOf(want) {
				t.Errorf("%s is %#v, where OpenSearch has %#v", path, got, want)
			}
		}
		for _, section := range []string{"search_backpressure", "admission_control"} {
			sample, err := os.ReadFile("testdata/stats_" + section + ".json")
			if err != nil {
				t.Fatal(err)
			}
			check(section, lookup(t, sample, "nodes.K_G3eELWQSO57pMeIReh3Q."+section))
		}
	})
}
