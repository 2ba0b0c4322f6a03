package fusion

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/valkey-io/valkey-go"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/exporter"
	"github.com/otelsearch/otelsearch/fanout"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

var (
	searches = flag.Int("searches", 2000, "searches to learn from")
	refresh  = flag.Int("refresh", 200, "searches between two calibrations")
	users    = flag.String("users", "", "simulate only the users whose name matches this `regexp`")
	junk     = flag.Bool("junk", false, "turn one engine of each group to junk")
)

// A user is a click model. Relevance runs from 0 to 1, and positions from 1.
type user struct {
	name  string
	click func(relevance, position float64) float64     // the chance of clicking a hit, once reached
	stop  func(relevance float64, clicked bool) float64 // the chance of reading no further
	hits  int                                           // how many the server asks for; zero for all
}

func appeal(relevance float64) float64 { return 0.05 + 0.55*relevance }

func never(float64, bool) float64 { return 0 }

var allUsers = []user{
	{"position", func(r, p float64) float64 { return appeal(r) / p }, never, depth},
	{"cascade", func(r, _ float64) float64 { return appeal(r) }, func(r float64, clicked bool) float64 {
		if clicked {
			return 0.37 + 0.45*r
		}
		return 0.1
	}, depth},
	// This one clicks the top hits even when they are not relevant.
	{"trusting", func(r, p float64) float64 { return (0.3/p + (0.6-0.2/p)*r) / p }, never, depth},
	// This one reads further down, and barely tells good from bad.
	{"noisy", func(r, p float64) float64 { return (0.2 + 0.3*r) / math.Sqrt(p) }, never, depth},
	// This one is shown three hits by a server that asked for ten.
	{"top three", func(r, p float64) float64 {
		if p > 3 {
			return 0
		}
		return appeal(r) / p
	}, never, depth},
	{"all hits", func(r, p float64) float64 { return appeal(r) / p }, never, 0},
}

// TestLearning prints the gain over plain reciprocal rank fusion, on queries that
// the learner has not seen.
func TestLearning(t *testing.T) {
	all := collections(t)
	client := valkeytest.Client(t, "redis://"+valkeytest.Start(t).Addr)
	wanted, err := regexp.Compile(*users)
	check(t, err)
	chosen := slices.DeleteFunc(slices.Clone(allUsers), func(u user) bool { return !wanted.MatchString(u.name) })

	fmt.Print("| Collection | RRF | No feedback | CombMNZ | Best single |")
	for _, u := range chosen {
		fmt.Printf(" %s |", u.name)
	}
	fmt.Printf("\n|---|%s\n", strings.Repeat("--:|", 4+len(chosen)))
	var total []outcome
	for _, c := range all {
		var outcomes []outcome
		for n := range *trials {
			outcomes = append(outcomes, evaluate(t, client, newTrial(c, n), chosen))
		}
		printRow(c.name, outcomes)
		total = append(total, outcomes...)
	}
	printRow("all", total)
}

// An outcome holds one trial's nDCG: that of plain RRF, and the others' gains over it.
type outcome struct {
	rrf, unweighted, combMNZ, bestSingle float64
	learned                              []float64 // by user
}

func evaluate(t *testing.T, client valkey.Client, tr *trial, users []user) outcome {
	queries := slices.Clone(tr.queries)
	tr.rand.Shuffle(len(queries), func(i, j int) { queries[i], queries[j] = queries[j], queries[i] })
	seen, unseen := queries[:len(queries)/2], queries[len(queries)/2:]
	if *junk {
		tr.systems[tr.victim] = tr.junk()
	}
	rrf := tr.ndcg(unseen, tr.plainRRF)
	o := outcome{rrf: rrf, combMNZ: tr.ndcg(unseen, tr.combMNZ) - rrf, bestSingle: tr.bestSingle(unseen) - rrf}
	o.unweighted = tr.ndcg(unseen, ranker(t, tr.group(t, sdkmetric.NewMeterProvider()))) - rrf
	clicks := tr.rand.Uint64()
	for _, u := range users {
		tr.reseed(clicks) // so that no user's figure depends on which others run
		o.learned = append(o.learned, learn(t, client, tr, u, seen, unseen)-rrf)
	}
	return o
}

// learn runs the whole loop, through Valkey, and returns the nDCG that it ends with.
func learn(t *testing.T, client valkey.Client, tr *trial, u user, seen, unseen []string) float64 {
	ctx, prefix := t.Context(), rand.Text()
	exp, err := exporter.New(exporter.WithClient(client), exporter.WithPrefix(prefix))
	check(t, err)
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter.NewReader(exp)))
	defer func() { check(t, meters.Shutdown(context.Background())) }()
	reader, err := stats.NewReader(stats.WithClient(client), stats.WithPrefix(prefix))
	check(t, err)

	read, weights := stats.Query{Days: 2, HourDays: 2}, map[string]float64{}
	for i := range tr.systems {
		read.Engines, weights[name(i)] = append(read.Engines, name(i)), 1
	}
	group := tr.group(t, meters, fanout.WithWeights(func(name string) float64 { return weights[name] }))

	for n := 1; n <= *searches; n++ {
		query := tr.pick(seen)
		for i, hit := range search(t, group, query, u.hits) {
			relevance := float64(tr.grades[query][hit.URL]) / float64(tr.topGrade)
			clicked := tr.rand.Float64() < u.click(relevance, float64(i+1))
			if clicked {
				check(t, group.Chosen(ctx, hit.Token))
			}
			if tr.rand.Float64() < u.stop(relevance, clicked) {
				break
			}
		}
		if n%*refresh == 0 {
			check(t, meters.ForceFlush(ctx))
			stored, err := reader.Read(ctx, read)
			check(t, err)
			for _, c := range quality.Calibrate(stored.Days, time.Now()) {
				weights[c.Engine] = c.Weight
			}
		}
	}
	return tr.ndcg(unseen, ranker(t, group))
}

func ranker(t *testing.T, group *fanout.Group) func(query string) []engine.Result {
	return func(query string) (results []engine.Result) {
		for _, hit := range search(t, group, query, depth) {
			results = append(results, hit.Result)
		}
		return results
	}
}

// printRow prints means and, for each user, the share of trials that lost over a point.
func printRow(label string, outcomes []outcome) {
	mean := func(value func(outcome) float64) (sum float64) {
		for _, o := range outcomes {
			sum += value(o)
		}
		return sum / float64(len(outcomes))
	}
	fmt.Printf("| %s | %.1f | %+.1f | %+.1f | %+.1f |", label,
		mean(func(o outcome) float64 { return o.rrf }), mean(func(o outcome) float64 { return o.unweighted }),
		mean(func(o outcome) float64 { return o.combMNZ }), mean(func(o outcome) float64 { return o.bestSingle }))
	for u := range outcomes[0].learned {
		fmt.Printf(" %+.1f (%.1f%%) |", mean(func(o outcome) float64 { return o.learned[u] }), mean(func(o outcome) float64 {
			if o.learned[u] < -1 {
				return 100
			}
			return 0
		}))
	}
	fmt.Println()
}
