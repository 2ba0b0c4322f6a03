package fanout_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/fallback"
	"github.com/otelsearch/otelsearch/fanout"
	"github.com/otelsearch/otelsearch/internal/testkit/mock"
)

func itself[T any](items []T) []T  { return items }
func asURL(s string) engine.Result { return engine.Result{URL: s} }

func TestOfNamesWhatIsWrong(t *testing.T) {
	one := map[string]engine.Engine[int, []string]{"a": engine.Func(func(context.Context, int) ([]string, error) { return nil, nil })}
	errorOf := func(_ *fanout.GroupOf[int, string], err error) error { return err }
	for want, err := range map[string]error{
		"items function is nil":                      errorOf(fanout.Of(one, nil, asURL)),
		"view function is nil":                       errorOf(fanout.Of(one, itself[string], nil)),
		"limit function is nil":                      errorOf(fanout.Of(one, itself[string], asURL, fanout.WithLimit[int](nil))),
		"func(string) int, but the engines take int": errorOf(fanout.Of(one, itself[string], asURL, fanout.WithLimit(func(string) int { return 1 }))),
		"soft timeout is 0s":                         errorOf(fanout.Of(one, itself[string], asURL, fanout.WithSoftTimeout(0))),
		"cannot have a soft timeout":                 errorOf(fanout.Of(one, itself[string], asURL, fanout.WithSoftTimeout(1), fanout.RequireAll())),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOnlyAsksAndTeachesOnlyTheNamedEngines(t *testing.T) {
	f := newFixture(t, engines{"a": own("x", 12), "b": returning("x1", "y"), "c": own("c", 3)}, patient)
	answer := must(f.Only("b", "a", "b").Search(t.Context(), engine.Query{}))
	if hit := answer.Hits[0]; !slices.Equal(hit.Engines, []string{"a", "b"}) || !slices.Equal(hit.Ranks, []int{2, 1}) {
		t.Errorf("got %+v", hit)
	}
	alone := must(f.Only("c").Search(t.Context(), engine.Query{}))
	for _, hit := range slices.Concat(answer.Hits, alone.Hits) {
		if err := errors.Join(f.Chosen(t.Context(), hit.Token), f.Only("c").Chosen(t.Context(), hit.Token)); err != nil {
			t.Fatal(err)
		}
	}
	if n := f.counters(); n["a.ok"] != 1 || n["b.agreed"] != 1 || n["a.chosen"] == 0 || n["b.chosen"] == 0 || n["c.ok"] != 1 || n["c.shown"]+n["c.compared"] != 0 {
		t.Errorf("the counters are %v", n)
	}
}

func TestOnlyWithBadNamesFailsItsSearches(t *testing.T) {
	f := newFixture(t, engines{"a": returning("x"), "b": returning("y")})
	for want, group := range map[string]*fanout.Group{
		"given no engines": f.Only(), `no engine "z"`: f.Only("a", "z"), `no engine "b"`: f.Only("a").Only("b"), `no engine "y"`: f.Only("y").Only("a"),
	} {
		if _, err := group.Search(t.Context(), engine.Query{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOnlySharesWhatTheGroupKnowsOfLatency(t *testing.T) {
	mock.Bubble(t, func(t *testing.T) {
		f := newFixture(t, engines{"a": after(10 * ms), "b": mock.Changing(after(100*ms), 10*time.Second, after(forever)), "c": after(ms)})
		for range 100 {
			must(f.Only("b", "c").Search(t.Context(), engine.Query{}))
		}
		start := time.Now()
		if must(f.Only("a", "b").Search(t.Context(), engine.Query{})); time.Since(start) > 150*ms {
			t.Errorf("the search took %v", time.Since(start))
		}
	})
}

func TestFeedbackIsCountedBehindAnAdapter(t *testing.T) {
	behindAdapters := func(rig *mock.Rig) engines {
		return engines{"a": mock.Adapter(rig.Wrap("a", own("a", 3))), "b": mock.Adapter(rig.Wrap("b", own("b", 3)))}
	}
	searcher, listener := mock.NewRig(), mock.NewRig()
	searchers, listeners := behindAdapters(searcher), behindAdapters(listener) // two providers know the names
	group := must(fanout.New(searchers, patient))
	token := must(group.Search(t.Context(), engine.Query{})).Hits[0].Token
	if err := errors.Join(group.Chosen(t.Context(), token), must(fanout.New(listeners)).Chosen(t.Context(), token)); err != nil {
		t.Fatal(err)
	}
	if s, l := searcher.Counters(), listener.Counters(); s["a.chosen"] == 0 || s["b.compared"] != 3 || l["a.chosen"] != s["a.chosen"] {
		t.Errorf("the counters are %v, and where no search was made %v", s, l)
	}
}

func TestChainVotesAsTheEngineThatAnswered(t *testing.T) {
	for _, hide := range []func(textEngine) textEngine{func(e textEngine) textEngine { return e }, mock.Adapter} {
		rig := mock.NewRig()
		chain := must(fallback.New([]textEngine{rig.Wrap("down", failing(engine.ErrBlocked)), rig.Wrap("backup", own("x", 3))}))
		group := must(fanout.New(engines{"chain": hide(chain), "a": rig.Wrap("a", own("a", 3))}, weighing(map[string]float64{"a": 0.5, "backup": 1}), patient))
		hit := must(group.Search(t.Context(), engine.Query{})).Hits[0]
		if err := group.Chosen(t.Context(), hit.Token); err != nil || !slices.Equal(hit.Engines, []string{"backup"}) {
			t.Fatalf("got %+v, %v", hit, err)
		}
		if n := rig.Counters(); n["backup.chosen"] == 0 || n["backup.compared"] != 3 || n["down.shown"]+n["chain.shown"]+n["chain.compared"] != 0 {
			t.Errorf("the counters are %v", n)
		}
	}
}

func TestEachEngineGetsARequestOfItsOwn(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(w, io.MultiReader(strings.NewReader(strings.Join(r.Header["Key"], "")), r.Body))
	}))
	defer server.Close()
	withKey := func(key string) engine.Engine[*http.Request, []string] {
		return engine.Func(func(ctx context.Context, req *http.Request) ([]string, error) {
			req.Header.Add("Key", key)
			resp, err := server.Client().Do(req.WithContext(ctx))
			if err != nil {
				return nil, err
			}
			defer resp.Body.Close()
			body, err := io.ReadAll(resp.Body)
			return []string{string(body)}, err
		})
	}
	group := must(fanout.Of(map[string]engine.Engine[*http.Request, []string]{"a": withKey("a"), "b": withKey("b")}, itself[string], asURL, patient))
	req := must(http.NewRequest(http.MethodPost, server.URL, strings.NewReader(" otters")))
	if hits := must(group.Search(t.Context(), req)).Hits; len(hits) != 2 || hits[0].Item != "a otters" || hits[1].Item != "b otters" {
		t.Errorf("got %+v", hits)
	}
	req.GetBody = nil
	if _, err := group.Search(t.Context(), req); err == nil || !strings.Contains(err.Error(), "only once") {
		t.Errorf("a body that cannot be made again gave %v", err)
	}
}

func TestAnswerThatCameWhileAnotherWasReadCanBeReadToo(t *testing.T) {
	mock.Bubble(t, func(t *testing.T) {
		type body = func() []string
		sending := func(after, takes time.Duration, url string) engine.Engine[int, body] {
			return engine.Func(func(ctx context.Context, _ int) (body, error) {
				time.Sleep(after)
				return func() []string {
					if time.Sleep(takes); ctx.Err() != nil {
						return nil
					}
					return []string{url}
				}, nil
			})
		}
		group := must(fanout.Of(map[string]engine.Engine[int, body]{"a": sending(ms, time.Second, "x"), "b": sending(9*ms, 0, "y")},
			func(read body) []string { return read() }, asURL))
		for range 3 {
			if answer := must(group.Search(t.Context(), 0)); len(answer.Hits) != 2 {
				t.Errorf("got %+v", answer)
			}
		}
	})
}

func TestAnswerThatComesAsTheSearchStopsWaitingIsReadOrMissing(t *testing.T) {
	mock.Bubble(t, func(t *testing.T) {
		sending := func(after time.Duration) engine.Engine[int, context.Context] {
			return engine.Func(func(ctx context.Context, _ int) (context.Context, error) { time.Sleep(after); return ctx, nil })
		}
		read := func(body context.Context) []string {
			if body.Err() != nil {
				t.Fatalf("an answer was read after its context had ended: %v", body.Err())
			}
			return []string{"x"}
		}
		group := must(fanout.Of(map[string]engine.Engine[int, context.Context]{"a": sending(ms), "b": sending(9 * ms)}, read, asURL, fanout.WithSoftTimeout(9*ms)))
		for range 2000 {
			must(group.Search(t.Context(), 0))
		}
	})
}

func TestBodyThatHangsWhileItIsReadEndsWithTheSearch(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		select {
		case <-r.Context().Done():
		case <-time.After(10 * time.Second):
		}
	}))
	defer server.Close()
	hanging := engine.Func(func(ctx context.Context, _ int) (*http.Response, error) { //nolint:bodyclose // items does
		return server.Client().Do(must(http.NewRequestWithContext(ctx, http.MethodGet, server.URL, nil)))
	})
	for want, timeout := range map[error]time.Duration{context.DeadlineExceeded: 200 * ms, context.Canceled: time.Hour} {
		ctx, cancel := context.WithCancel(t.Context())
		got := want // if a loaded machine never gets as far as the body
		items := func(resp *http.Response) []string {
			defer resp.Body.Close()
			if timeout == time.Hour {
				cancel()
			}
			_, got = io.ReadAll(resp.Body)
			return nil
		}
		group := must(fanout.Of(map[string]engine.Engine[int, *http.Response]{"a": hanging}, items, asURL, fanout.WithTimeout(timeout)))
		if _, _ = group.Search(ctx, 0); !errors.Is(got, want) {
			t.Errorf("reading ended with %v, want %v", got, want)
		}
		cancel()
	}
}
