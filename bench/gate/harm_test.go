package gate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/testkit/traffic"
	"github.com/otelsearch/otelsearch/retry"
)

// A harmCase is a load on an engine that can answer nearly all of it. It calls protect
// once for each replica.
type harmCase struct {
	name string
	run  func(protect func(traffic.Search) traffic.Search) traffic.Calls
}

var quick = traffic.Latency{Median: 100 * ms, Sigma: 0.3}

func load(perSecond float64, length time.Duration) traffic.Load {
	return traffic.Load{PerSecond: perSecond, For: length, Deadline: time.Second}
}

func status(code int) error { return &engine.HTTPError{StatusCode: code} }

// fault is a case in which a victim's calls fail with err, or hang if that is nil.
func fault(name string, l traffic.Load, replicas int, victim traffic.Victim, extra float64, err error, from, to time.Duration) harmCase {
	s := traffic.Scenario{Load: l, Replicas: replicas, Latency: quick, Fault: traffic.Fault{Err: err}, Victim: victim, Extra: extra, From: from, To: to}
	return harmCase{name, s.Run}
}

// timed is a case of one replica, whose engine acts by the time since the start.
func timed(name string, l traffic.Load, at func(now time.Duration) traffic.Search) harmCase {
	return harmCase{name, func(protect func(traffic.Search) traffic.Search) traffic.Calls {
		start := time.Now()
		return l.Run([]traffic.Search{protect(func(ctx context.Context) error { return at(time.Since(start))(ctx) })})
	}}
}

func failingIf(fails bool, err error) traffic.Search {
	if fails {
		return traffic.After(20*ms, err)
	}
	return traffic.After(quick.Median, nil)
}

func harmCases() []harmCase {
	const minute, second = time.Minute, time.Second
	return []harmCase{
		fault("a bot gets 403 once a second", load(0.2, 30*minute), 1, traffic.Bot, 1, status(403), 5*minute, 30*minute),
		fault("a bot gets 500 ten times a second", load(1, 10*minute), 1, traffic.Bot, 10, status(500), 3*minute, 10*minute),
		fault("one replica of four has a bad key", load(20, 3*minute), 4, traffic.OneReplica, 0, status(401), 30*second, time.Hour),
		fault("requests vanish for 5 s", load(10, minute), 1, traffic.Everyone, 0, nil, 20*second, 25*second),
		{"one call in 1,000 gets 502 and a wait", func(protect func(traffic.Search) traffic.Search) traffic.Calls {
			var n atomic.Int64
			return load(20, 5*minute).Run([]traffic.Search{protect(func(ctx context.Context) error {
				return failingIf(n.Add(1)%1000 == 0, &engine.HTTPError{StatusCode: 502, RetryAfter: minute})(ctx)
			})})
		}},
		timed("403 for 2 s in every 5 min", load(5, 31*minute), func(now time.Duration) traffic.Search {
			return failingIf(now%(5*minute) > 5*minute-2*second, status(403))
		}),
		{"twelve calls get 429 for 1 s, under retry", func(protect func(traffic.Search) traffic.Search) traffic.Calls {
			start := time.Now()
			search := protect(func(ctx context.Context) error {
				return failingIf(time.Since(start) < second, &engine.HTTPError{StatusCode: 429, RetryAfter: second})(ctx)
			})
			retried := retry.Wrap(engine.Func(func(ctx context.Context, _ none) (none, error) { return none{}, search(ctx) }))
			return traffic.Load{PerSecond: 1e4, For: ms}.Run([]traffic.Search{func(ctx context.Context) error {
				_, err := retried.Search(ctx, none{})
				return err
			}})
		}},
		timed("the engine slows from 100 to 600 ms", load(100, minute), func(now time.Duration) traffic.Search {
			return traffic.After(min(1+now/(20*second)*5, 6)*100*ms, nil)
		}),
		{"the process pauses for 3 s, five times", func(protect func(traffic.Search) traffic.Search) traffic.Calls {
			start := time.Now()
			unpause := func() {
				if phase := time.Since(start) % (20 * second); phase > 17*second {
					time.Sleep(20*second - phase)
				}
			}
			search := protect(func(ctx context.Context) error {
				time.Sleep(quick.Median)
				unpause()
				return ctx.Err()
			})
			return traffic.Load{PerSecond: 100, For: 110 * second}.Run([]traffic.Search{func(ctx context.Context) error {
				unpause()
				ctx, cancel := context.WithTimeout(ctx, second)
				defer cancel()
				return search(ctx)
			}})
		}},
		fault("the network is away for 3 min", load(10, 5*minute), 1, traffic.Everyone, 0, engine.WithReason(errors.New("no route"), engine.ReasonNetwork), minute, 4*minute),
		timed("a burst of bad queries, for 10 s", load(10, minute), func(now time.Duration) traffic.Search {
			return failingIf(now > 20*second && now < 30*second, status(422))
		}),
	}
}

// A call is lost if it is refused, and the unprotected run has it answered. It is wasted
// if it reaches the engine and fails.
func TestWorkloadHarm(t *testing.T) {
	var text strings.Builder
	table, policies := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0), append([]policy{ours}, peers...)
	fmt.Fprint(table, "answers lost / calls wasted\n\tanswers")
	for _, p := range policies {
		fmt.Fprint(table, "\t", p.name)
	}
	totals := make([][2]int, len(policies))
	for _, c := range harmCases() {
		var bare traffic.Calls
		unprotected.with(t, func(protect func(traffic.Search) traffic.Search) { bare = c.run(protect) })
		fmt.Fprint(table, "\n", c.name, "\t", bare.Count(func(err error) bool { return err == nil }))
		for i, p := range policies {
			var lost int
			var wasted atomic.Int64
			p.with(t, func(protect func(traffic.Search) traffic.Search) {
				calls := c.run(func(search traffic.Search) traffic.Search {
					return protect(func(ctx context.Context) error {
						err := search(ctx)
						if err != nil {
							wasted.Add(1)
						}
						return err
					})
				})
				for j, call := range calls {
					if bare[j].Err == nil && refused(call.Err) {
						lost++
					}
				}
			})
			fmt.Fprintf(table, "\t%d / %d", lost, wasted.Load())
			totals[i][0], totals[i][1] = totals[i][0]+lost, totals[i][1]+int(wasted.Load())
		}
	}
	fmt.Fprint(table, "\nall\t")
	for _, total := range totals {
		fmt.Fprintf(table, "\t%d / %d", total[0], total[1])
	}
	fmt.Fprintln(table)
	_ = table.Flush()
	t.Log(text.String())
}

// losses logs the calls that each policy refuses once an engine is well again, over 40
// seeds. One run says little, as it depends on how soon after that a trial happens to come.
func losses(t *testing.T, policies []policy, run func(p policy, seed uint64) int) {
	for _, p := range policies {
		var total, most int
		const seeds = 40
		for seed := range uint64(seeds) {
			lost := run(p, seed)
			total, most = total+lost, max(most, lost)
		}
		t.Logf("%s loses %.0f on average, and at most %d", p.name, float64(total)/seeds, most)
	}
}

// An outage of about three minutes, at ten calls a second.
func TestWorkloadLongOutage(t *testing.T) {
	losses(t, append([]policy{ours}, peers[:3]...), func(p policy, seed uint64) (lost int) {
		o := &traffic.Outage{Up: traffic.Healthy(quick, 0, seed), Down: failing(0), From: time.Minute, To: 232*time.Second + time.Duration(seed)*400*ms}
		calls := p.run(t, 1, traffic.Load{PerSecond: 10, For: 270 * time.Second, Seed: seed}, func() traffic.Search {
			o.Start = time.Now()
			return o.Search
		})
		return slices.DeleteFunc(calls, func(c traffic.Call) bool { return c.At < o.To }).Count(refused)
	})
}

// A bot's query gets 403 once a second. It is a new process's only traffic for a while,
// and then users come, at one call in five seconds.
func TestWorkloadBotAlone(t *testing.T) {
	for _, alone := range []time.Duration{30 * time.Minute, 2 * time.Hour} {
		t.Log("alone for", alone)
		losses(t, []policy{ours}, func(p policy, seed uint64) (lost int) {
			type botKey struct{}
			p.with(t, func(protect func(traffic.Search) traffic.Search) {
				search := protect(func(ctx context.Context) error { return failingIf(ctx.Value(botKey{}) != nil, status(403))(ctx) })
				ctx, stop := context.WithCancel(context.WithValue(context.Background(), botKey{}, true))
				defer stop()
				go func() {
					for traffic.Sleep(ctx, time.Second) == nil {
						_ = search(ctx)
					}
				}()
				time.Sleep(alone)
				lost = traffic.Load{PerSecond: 0.2, For: 30 * time.Minute, Seed: seed}.Run([]traffic.Search{search}).Count(refused)
			})
			return lost
		})
	}
}
