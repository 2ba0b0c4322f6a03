package overload

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"runtime/pprof"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/overload/internal/admission"
	"github.com/otelsearch/otelsearch/overload/internal/host"
	"github.com/otelsearch/otelsearch/overload/internal/task"
	"github.com/otelsearch/otelsearch/overload/internal/usage"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	ms  = time.Millisecond
	mib = 1 << 20

	interval, timeSlice = usage.Interval, usage.TimeSlice
)

// A rig is a Guard on a scripted host: one core and 1,000 MiB, in fake time.
type rig struct {
	*Guard
	t *testing.T

	// What the next samples read.
	cores      float64       // available
	load       float64       // cores in use
	wait       time.Duration // the length of the probe's rounds
	age        time.Duration // of the present round
	realRounds bool          // a round ends once wait has passed, and not with each sample
	memory     int64         // live, beside what tasks hold
	garbage    int64
	soft       bool // the limit is GOMEMLIMIT
	arrivals   int  // quick searches in each sample
	goroutines int  // beyond the usual few

	crowded        bool // arrivals are ahead of the probe
	cpu, lastRound time.Duration
	mu             sync.Mutex
	running        map[string]int
	profiles       int
	collections    int
}

func (r *rig) Send() {
	if !r.crowded && (!r.realRounds || r.tasks.Now()-r.lastRound >= r.wait) {
		r.lastRound = r.tasks.Now()
		r.probeReturned(r.wait)
	}
}

func (r *rig) Age() time.Duration { return r.age }

// scripted runs a test against a rig.
func scripted(t *testing.T, test func(*testing.T, *rig), opts ...Option) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		g, err := newGuard(opts)
		if err != nil {
			t.Fatal(err)
		}
		r := &rig{Guard: g, t: t, cores: 1, running: make(map[string]int)}
		g.probe = r
		g.monitor.accountant.Profile = func() map[string]int {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.profiles++
			return maps.Clone(r.running)
		}
		g.monitor.reclaimer.collect = func() { r.collections++; r.garbage = 0 }
		t.Cleanup(func() { time.Sleep(time.Second) }) // lets tasks that sleep see the end
		test(t, r)
	})
}

var quick = engine.Func(func(context.Context, string) (string, error) { return "answer", nil })

// search makes one quick call.
func (r *rig) search() error {
	_, err := Wrap(r.Guard, "quick", quick).Search(r.t.Context(), "")
	return err
}

// crowd makes n quick calls that all arrive within one round, and counts those that are refused.
func (r *rig) crowd(n int, refused *atomic.Int64) {
	r.crowded = true
	for range n {
		go func() {
			if errors.Is(r.search(), engine.ErrRefused) {
				refused.Add(1)
			}
		}()
	}
	synctest.Wait()
	r.crowded = false
}

// run lets d pass, and returns how many of the arrivals were refused.
func (r *rig) run(d time.Duration) int {
	var refused atomic.Int64
	for ; d > 0; d -= interval {
		r.crowd(r.arrivals, &refused)
		r.step()
	}
	return int(refused.Load())
}

// step takes one sample, and returns the time until the next.
func (r *rig) step() time.Duration {
	time.Sleep(interval)
	synctest.Wait()
	r.cpu += usage.Scale(interval, r.load)
	used := r.memory
	for _, t := range r.tasks.Running() {
		used += t.Bytes()
	}
	memory := host.Memory{InUse: used + r.garbage, Live: used, Limit: 1000 * mib}
	if r.soft { // Go collects all the time near its limit
		memory.GoLimit, memory.Limit, memory.Collections = 1000*mib, 20_000*mib, int64(r.tasks.Now())
	}
	defer synctest.Wait()
	return r.monitor.step(host.Reading{
		CPU: r.cpu, Cores: r.cores, Goroutines: 20 + r.goroutines, Memory: memory,
	})
}

// warm teaches the Guard that a search takes 2ms, at 200 a second.
func (r *rig) warm() {
	r.load, r.arrivals = 0.4, 5
	r.run(time.Second)
}

// saturate fills the CPU, so that arrivals wait for a time slice.
func (r *rig) saturate() { r.load, r.wait = r.cores, timeSlice }

// flood makes the Guard shed, and books the present round full, so that all is refused.
func (r *rig) flood() {
	r.queue.Expect(admission.Forecast{Cores: 1, Cost: [task.NumRoutes]time.Duration{time.Second}})
	r.age = time.Second
	for range 2 {
		_, _ = r.queue.Admit(task.Search, r.age, interval, false)
	}
}

// A cost is what a scripted task uses.
type cost struct {
	goroutines int // that stay on the CPU
	bytes      int64
	checks     time.Duration // if set, how often it checks its context
}

// occupy runs up a cost in ctx's task until ctx ends.
func (r *rig) occupy(ctx context.Context, c cost) error {
	id, _ := pprof.Label(ctx, task.Label)
	set := func(n int) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.running[id] = n; n == 0 {
			delete(r.running, id)
		}
	}
	set(c.goroutines)
	defer set(0)
	AddBytes(ctx, c.bytes)
	for c.checks > 0 && ctx.Err() == nil {
		time.Sleep(c.checks)
	}
	<-ctx.Done()
	return ctx.Err()
}

func (r *rig) costly(c cost) engine.Engine[string, string] {
	return engine.Func(func(ctx context.Context, _ string) (string, error) { return "", r.occupy(ctx, c) })
}

// A call is an engine call that runs until it is cancelled, or the test ends.
type call struct {
	err  error
	stop func() // the caller gives up
}

func (c *call) shed() bool { return errors.Is(c.err, engine.ErrShed) }

func (r *rig) start(c cost) *call {
	ctx, cancel := context.WithCancel(r.t.Context())
	started := &call{stop: cancel}
	go func() { _, started.err = Wrap(r.Guard, "costly", r.costly(c)).Search(ctx, "") }()
	synctest.Wait()
	return started
}

func countShed(calls []*call) (n int) {
	for _, c := range calls {
		if c.shed() {
			n++
		}
	}
	return n
}

// serve starts a request, whose answer is complete once its handler has returned.
func (r *rig) serve(req *http.Request, h http.HandlerFunc, opts ...HandlerOption) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	go r.Handler(h, opts...).ServeHTTP(w, req.WithContext(r.t.Context()))
	synctest.Wait()
	return w
}

func get() *http.Request { return httptest.NewRequest(http.MethodGet, "/", nil) }

// stat returns a value from the stats, by its dotted path below the node.
func (r *rig) stat(path string) any {
	r.t.Helper()
	w := httptest.NewRecorder()
	r.StatsHandler().ServeHTTP(w, get())
	return lookup(r.t, w.Body.Bytes(), "nodes.local."+path)
}

func (r *rig) wantStat(path string, want any) {
	r.t.Helper()
	if got := r.stat(path); got != want {
		r.t.Errorf("%s = %v, want %v", path, got, want)
	}
}

func lookup(t *testing.T, text []byte, path string) (value any) {
	t.Helper()
	if err := json.Unmarshal(text, &value); err != nil {
		t.Fatalf("%v in %q", err, text)
	}
	for key := range strings.SplitSeq(path, ".") {
		if list, ok := value.([]any); ok && len(list) > 0 {
			value = list[0]
		}
		object, _ := value.(map[string]any)
		if value = object[key]; value == nil {
			t.Fatalf("no %s in %s", path, text)
		}
	}
	return value
}

func wantError(t *testing.T, w *httptest.ResponseRecorder, status int, errorType, reason string) {
	t.Helper()
	if w.Code != status || w.Header().Get("Content-Type") != "application/json" {
		t.Fatalf("got %d %v %s, want %d with JSON", w.Code, w.Header(), w.Body, status)
	}
	if retry := w.Header().Get("Retry-After"); (retry != "") != (status == http.StatusTooManyRequests) {
		t.Errorf("Retry-After = %q with status %d", retry, status)
	}
	for path, want := range map[string]any{
		"status": float64(status), "error.type": errorType, "error.root_cause.type": errorType, "error.root_cause.reason": reason,
	} {
		if got := lookup(t, w.Body.Bytes(), path); got != want {
			t.Errorf("%s = %v, want %v", path, got, want)
		}
	}
}
