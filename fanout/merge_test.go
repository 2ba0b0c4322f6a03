package fanout_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/fanout"
)

func weighing(weights map[string]float64) fanout.Option {
	return fanout.WithWeights(func(name string) float64 { return weights[name] })
}

// patient keeps a busy machine from making stragglers of engines in real time.
var patient = fanout.WithMinWait(forever)

func TestMergeMatchesThePlainDefinition(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for trial := range 200 {
		size := []int{40, 200}[trial%2]
		group, weights := engines{}, map[string]float64{}
		scores, voters := map[string]float64{}, map[string][]string{}
		for e := range 1 + r.IntN(6) {
			name, list, rank := fmt.Sprint(e), make([]string, r.IntN(size)), 0
			weights[name] = r.Float64()
			for i := range list {
				url := fmt.Sprint("doc", r.IntN(2*size))
				if list[i] = url; !slices.Contains(voters[url], name) {
					rank++
					scores[url] += weights[name] / float64(5+rank)
					voters[url] = append(voters[url], name)
				}
			}
			group[name] = returning(list...)
		}
		want := slices.SortedFunc(maps.Keys(scores), func(a, b string) int { return cmp.Compare(scores[b], scores[a]) })
		limit := r.IntN(3) * 10
		if limit > 0 {
			want = want[:min(limit, len(want))]
		}

		answer := must(must(fanout.New(group, weighing(weights), patient)).Search(t.Context(), engine.Query{Limit: limit}))
		if !slices.Equal(urls(answer), want) {
			t.Fatalf("got %v, want %v", urls(answer), want)
		}
		for _, hit := range answer.Hits {
			if math.Abs(hit.Score-scores[hit.URL]) > 1e-12 || !slices.Equal(hit.Engines, voters[hit.URL]) {
				t.Fatalf("got %+v, want a score of %v from %v", hit, scores[hit.URL], voters[hit.URL])
			}
		}
	}
}

func TestAnswerDoesNotDependOnWhoAnswersFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		jittery := func(e textEngine) textEngine {
			return engine.Func(func(ctx context.Context, q engine.Query) (engine.Response, error) {
				time.Sleep(rand.N(10 * ms))
				return e.Search(ctx, q)
			})
		}
		f := newFixture(t, engines{"c": jittery(returning("c1", "x")), "a": jittery(returning("a1", "x")), "b": jittery(returning("b1"))})
		first := f.search()
		if want := []string{"x", "a1", "b1", "c1"}; !slices.Equal(urls(first), want) {
			t.Fatalf("got %v, want %v", urls(first), want)
		}
		for range 50 {
			if again := f.search(); !reflect.DeepEqual(again, first) {
				t.Fatalf("got %+v, then %+v", first, again)
			}
		}
	})
}

func TestHitShowsTheResultWithTheStrongestVote(t *testing.T) {
	titled := func(url, title string) textEngine {
		return answering(engine.Response{Results: []engine.Result{{URL: url, Title: title}}}, nil)
	}
	f := newFixture(t, engines{"a": titled("http://x.org/", "weak"), "b": titled("https://x.org", "strong")},
		weighing(map[string]float64{"a": 0.5, "b": 1}), patient)
	if hits := f.search().Hits; len(hits) != 1 || hits[0].Title != "strong" || hits[0].URL != "https://x.org" {
		t.Errorf("got %+v", hits)
	}
}

func TestHitHasTheBestOfEachEnginesResult(t *testing.T) {
	whole := engine.Result{URL: "https://x.org", Title: "title", Snippet: "snippet"}
	for _, pair := range [][2]engine.Result{
		{{URL: "http://x.org"}, whole},
		{{URL: "http://x.org", Title: "title", Snippet: "snippet"}, {URL: "https://x.org"}},
		{{URL: "http://x.org", Snippet: "snippet"}, {URL: "https://x.org", Title: "title"}},
	} {
		f := newFixture(t, engines{"a": answering(engine.Response{Results: pair[:1]}, nil), "b": answering(engine.Response{Results: pair[1:]}, nil)}, patient)
		hit := f.search().Hits[0]
		if hit.Score = 0; hit.Result != whole || hit.Item == (engine.Result{URL: "http://x.org"}) {
			t.Errorf("%v became %+v", pair, hit)
		}
	}
}

func TestResultsWithoutAURLAreToldApartByTheirText(t *testing.T) {
	f := newFixture(t, engines{
		"a": answering(engine.Response{Results: []engine.Result{{Title: "ab", Snippet: "c"}, {Title: "a", Snippet: "bc"}, {}, {}}}, nil),
		"b": answering(engine.Response{Results: []engine.Result{{Title: "ab", Snippet: "c"}, {Title: "ab", Snippet: "d"}, {}}}, nil),
	}, patient)
	if hits := f.search().Hits; len(hits) != 6 || len(hits[0].Engines) != 2 {
		t.Errorf("got %+v", hits)
	}
}

func TestKeyCanBeReplaced(t *testing.T) {
	initial := fanout.WithKey(func(r engine.Result) string { return r.URL[:min(1, len(r.URL))] })
	f := newFixture(t, engines{"a": returning("apple", "avocado", ""), "b": returning("", "apricot")}, initial, patient)
	if got, want := urls(f.search()), []string{"apple", "", ""}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOddWeightsLoseNoHitAndSpoilNoToken(t *testing.T) {
	weights := map[string]float64{"a": -1, "b": 0, "c": math.NaN(), "d": math.Inf(1), "e": math.MaxFloat64, "f": 2}
	group := engines{}
	for name := range weights {
		group[name] = returning(name)
	}
	f := newFixture(t, group, weighing(weights), patient)
	answer := f.search()
	if want := []string{"e", "f", "c", "d", "a", "b"}; !slices.Equal(urls(answer), want) {
		t.Errorf("got %v, want %v", urls(answer), want)
	}
	for _, hit := range answer.Hits {
		if err := f.Chosen(t.Context(), hit.Token); err != nil {
			t.Error(err)
		}
	}
}

func TestAgreementCountsTopResultsThatAPeerReturned(t *testing.T) {
	twelve := returning("1", "2", "3", "4", "5", "6", "7", "8", "9", "10", "11", "12")
	for name, c := range map[string]struct {
		engines engines
		want    [3]int64 // compared for each, and agreed for a and for b
	}{
		"only the top ten":    {engines{"a": twelve, "b": returning("12", "1", "1", "x")}, [3]int64{10, 1, 2}},
		"short lists":         {engines{"a": returning("1", "2", "3"), "b": returning("2")}, [3]int64{3, 1, 1}},
		"one answer is empty": {engines{"a": twelve, "b": returning(), "c": returning("3")}, [3]int64{10, 1, 0}},
		"two are":             {engines{"a": twelve, "b": twelve, "c": returning(), "d": returning()}, [3]int64{}},
		"a peer is down":      {engines{"a": twelve, "b": twelve, "c": failing(engine.ErrBlocked)}, [3]int64{}},
		"no peer has results": {engines{"a": twelve, "b": returning()}, [3]int64{}},
	} {
		f := newFixture(t, c.engines, patient)
		must(f.Search(t.Context(), engine.Query{Limit: 1}))
		n := f.counters()
		if got := [3]int64{n["a.compared"], n["a.agreed"], n["b.agreed"]}; got != c.want || n["b.compared"] != got[0] {
			t.Errorf("%s: got %v, want %v", name, n, c.want)
		}
	}
}
