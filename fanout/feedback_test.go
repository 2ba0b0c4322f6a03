package fanout_test

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/exporter"
	"github.com/otelsearch/otelsearch/fanout"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
	"github.com/otelsearch/otelsearch/watch"
)

// own returns an engine with n results that no other has.
func own(name string, n int) textEngine {
	var list []string
	for i := range n {
		list = append(list, fmt.Sprint(name, i))
	}
	return returning(list...)
}

func (f fixture) winRate(name string) float64 {
	n := f.counters()
	return float64(n[name+".chosen"]) / float64(n[name+".shown"])
}

func TestTokenWorksOnAReplicaWhoseGroupHasChanged(t *testing.T) {
	old := newFixture(t, engines{"b": own("b", 3), "gone": own("gone", 3), "z": own("z", 3)}, patient)
	hit := old.search().Hits[0]
	if hit.URL != "b0" || url.QueryEscape(hit.Token) != hit.Token {
		t.Fatalf("got %+v", hit)
	}
	next := newFixture(t, engines{"a": returning(), "b": returning(), "z": returning()})
	if err := next.Chosen(t.Context(), hit.Token); err != nil {
		t.Fatal(err)
	}
	if a, b, z := next.winRate("a"), next.winRate("b"), next.winRate("z"); a != 0.5 || b <= 0.5 || z >= 0.5 {
		t.Errorf("the win rates are %v, %v and %v", a, b, z)
	}
}

func TestChoicesMadeByPositionAloneFavourNoEngine(t *testing.T) {
	f := newFixture(t, engines{"a": returning("1", "2", "3", "4", "5", "6"), "b": returning("3", "1", "7", "8"), "c": returning("9", "10", "2")}, patient)
	for i, hit := range f.search().Hits {
		for range int(1000 * math.Pow(float64(i+1), -0.7)) {
			if err := f.Chosen(t.Context(), hit.Token); err != nil {
				t.Fatal(err)
			}
		}
	}
	for _, name := range []string{"a", "b", "c"} {
		if rate := f.winRate(name); math.Abs(rate-0.5) > 0.002 {
			t.Errorf("%s has a win rate of %v", name, rate)
		}
	}
}

func TestChoosingAnyHitFavoursItsEngine(t *testing.T) {
	for i := range 40 {
		f := newFixture(t, engines{"a": own("a", 20), "b": own("b", 20)}, patient)
		hit := f.search().Hits[i]
		if err := f.Chosen(t.Context(), hit.Token); err != nil || f.winRate(hit.Engines[0]) <= 0.5 {
			t.Errorf("hit %d: got %v, and the counters are %v", i+1, err, f.counters())
		}
	}
}

func TestEngineThatRankedTheChosenHitFirstDoesNotLose(t *testing.T) {
	f := newFixture(t, engines{"long": returning("1", "2", "3", "4"), "short": returning("1")}, patient)
	if err := f.Chosen(t.Context(), f.search().Hits[0].Token); err != nil || f.winRate("long") < 0.5 {
		t.Errorf("got %v, and the counters are %v", err, f.counters())
	}
}

func TestEveryTokenOfARandomAnswerIsAccepted(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for range 200 {
		group, weights, pages := engines{}, map[string]float64{}, 1+r.IntN(40)
		for e := range 1 + r.IntN(8) {
			list := make([]string, r.IntN(12))
			for i := range list {
				list[i] = fmt.Sprint(r.IntN(pages))
			}
			group[fmt.Sprint(e)], weights[fmt.Sprint(e)] = returning(list...), math.Pow(r.Float64(), 4)
		}
		f := newFixture(t, group, weighing(weights), patient)
		for _, hit := range f.search().Hits {
			if err := f.Chosen(t.Context(), hit.Token); err != nil {
				t.Fatal(err)
			}
		}
	}
}

// forge returns a token with a true checksum, in which engine a wins and loses as told.
func forge(version byte, wonAndLost ...uint16) string {
	table, raw := crc32.MakeTable(crc32.Castagnoli), []byte{version}
	for i, n := range wonAndLost {
		if i%2 == 0 {
			raw = binary.BigEndian.AppendUint32(raw, crc32.Checksum([]byte("a"), table))
		}
		raw = binary.BigEndian.AppendUint16(raw, n)
	}
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(raw, crc32.Checksum(raw, table)))
}

func TestBadTokenIsAnErrorAndCountsNothing(t *testing.T) {
	f := newFixture(t, engines{"a": own("a", 3), "b": own("b", 3)}, patient)
	token := f.search().Hits[0].Token
	bad := []string{
		"<script>", token + "A", token + "\n", token + token, strings.Repeat("A", 1<<20),
		newFixture(t, engines{"other": own("x", 3)}).search().Hits[0].Token,
		forge(3, 1, 1), forge(1, 40000, 0, 40000, 0), forge(1, 0, 40000, 0, 40000),
	}
	for i := range token {
		bad = append(bad, token[:i], token[:i]+string(token[i]^1)+token[i+1:])
	}
	before := f.counters()
	for _, token := range bad {
		if err := f.Chosen(t.Context(), token); !errors.Is(err, fanout.ErrToken) {
			t.Errorf("%.80q gave %v", token, err)
		}
	}
	if after := f.counters(); !maps.Equal(before, after) {
		t.Errorf("the counters went from %v to %v", before, after)
	}
}

func FuzzNoTokenWeighsMoreThanOneChoice(f *testing.F) {
	f.Add(forge(1, math.MaxUint16, 0))
	f.Add(forge(1, 30000, 30000, 35535, 35535))
	f.Add(forge(1, math.MaxUint16, 0, 1, 0))
	f.Fuzz(func(t *testing.T, token string) {
		group := newFixture(t, engines{"a": returning()})
		_ = group.Chosen(t.Context(), token)
		const most = 1_002_000 // one choice, and the draw that every choice adds
		if n := group.counters(); n["a.chosen"] > most || n["a.shown"]-n["a.chosen"] > most {
			t.Errorf("the counters are %v", n)
		}
	})
}

func TestEngineThatIsNoLongerShownIsGivenTheBenefitOfTheDoubt(t *testing.T) {
	weights := map[string]float64{"a": 1, "b": 1}
	f := newFixture(t, engines{"a": own("a", 10), "b": own("b", 10)}, weighing(weights), patient)
	chooseFirst := func() float64 {
		if err := f.Chosen(t.Context(), must(f.Search(t.Context(), engine.Query{Limit: 10})).Hits[0].Token); err != nil {
			t.Fatal(err)
		}
		return f.winRate("b")
	}
	low := chooseFirst()
	weights["b"] = 0.01
	if later := chooseFirst(); later <= low || later >= 0.5 {
		t.Errorf("its win rate went from %v to %v", low, later)
	}
}

// One replica searches, and another hears of the choices.
func TestChoicesMoveTheWeightsAndALowEngineEarnsItsWayBack(t *testing.T) {
	valkeytest.Both(t, func(t *testing.T, addr string) {
		ctx, weights := t.Context(), map[string]float64{"a": 1, "b": 1}
		replica := func() (*fanout.Group, *sdkmetric.MeterProvider) {
			meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter.NewReader(must(exporter.New(exporter.WithURL("redis://" + addr))))))
			t.Cleanup(func() { _ = meters.Shutdown(context.Background()) })
			wrapped := engines{}
			for name := range weights {
				wrapped[name] = must(otelsearch.Wrap(name, own(name, 10), engine.Describe, otelsearch.WithMeterProvider(meters)))
			}
			return must(fanout.New(wrapped, weighing(weights), patient)), meters
		}
		searcher, searcherMeters := replica()
		listener, listenerMeters := replica()
		reader := must(stats.NewReader(stats.WithURL("redis://" + addr)))
		defer reader.Close()

		// use has people choose the first hit of the engine that they like.
		use := func(rounds int, liked string) {
			for range rounds {
				for range 100 {
					hits := must(searcher.Search(ctx, engine.Query{})).Hits
					if first := slices.IndexFunc(hits, func(h fanout.Hit) bool { return h.Engines[0] == liked }); first >= 0 {
						if err := listener.Chosen(ctx, hits[first].Token); err != nil {
							t.Fatal(err)
						}
					}
				}
				if err := errors.Join(searcherMeters.ForceFlush(ctx), listenerMeters.ForceFlush(ctx)); err != nil {
					t.Fatal(err)
				}
				read := must(reader.Read(ctx, stats.Query{Engines: []string{"a", "b"}, Days: 2}))
				for _, c := range quality.Calibrate(read.Days, time.Now()) {
					weights[c.Engine] = c.Weight
				}
			}
		}
		if use(1, ""); weights["a"] != 1 || weights["b"] != 1 {
			t.Fatalf("with no feedback, the weights are %v", weights)
		}
		if use(3, "b"); weights["a"] > 0.6 || weights["b"] != 1 {
			t.Fatalf("after b was chosen, the weights are %v", weights)
		}
		watcher := watch.New(reader)
		defer watcher.Close()
		if must(watcher.Wait(ctx)); math.Abs(watcher.Weight("a")-weights["a"]) > 0.01 || watcher.Weight("b") != 1 {
			t.Fatalf("a watcher's weights are %v and %v, want %v", watcher.Weight("a"), watcher.Weight("b"), weights)
		}
		if use(20, "a"); weights["a"] != 1 {
			t.Fatalf("after a was chosen, the weights are %v", weights)
		}
	})
}
