package traffic

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/otelsearch/otelsearch/engine"
)

// A Scenario is a load on an engine that has one fault for a while. It measures
// harm: run it bare and then protected, and compare the answers with [Scenario.Kept].
// A call meets the same latency and the same chance failure in both runs.
type Scenario struct {
	Load     Load
	Replicas int
	Latency  Latency
	Failing  float64 // the share of calls that fail by chance, at any time

	Fault    Fault
	Victim   Victim
	From, To time.Duration
	Extra    float64 // calls a second from a Bot, a Tenant or the Impatient, while the fault lasts
}

// A Fault is how an engine fails.
type Fault struct {
	Name string
	Err  error // nil for no answer at all
}

// Faults are the common ways to fail. The first [AccountFaults] can be one key's own.
var Faults = []Fault{
	{"401", &engine.HTTPError{StatusCode: 401}},
	{"402", &engine.HTTPError{StatusCode: 402}},
	{"403", &engine.HTTPError{StatusCode: 403}},
	{"422", &engine.HTTPError{StatusCode: 422}},
	{"429", &engine.HTTPError{StatusCode: 429}},
	{"captcha", engine.WithReason(engine.ErrBlocked, engine.ReasonCaptcha)},
	{"500", ErrServer},
	{"502 with a wait", &engine.HTTPError{StatusCode: 502, RetryAfter: time.Minute}},
	{"hang", nil},
}

// AccountFaults is how many of [Faults] a single key can cause.
const AccountFaults = 6

// A Victim is who meets a fault.
type Victim string

// The victims. The last three send calls of their own, beside the load.
const (
	Nobody     Victim = "nobody"
	Everyone   Victim = "everyone"
	OneReplica Victim = "one replica" // the first
	Bot        Victim = "a bot"       // its one query fails
	Tenant     Victim = "a tenant"    // its key fails; see [Charge]
	Impatient  Victim = "the impatient"
)

// Draw returns the scenario for a seed. It has a few thousand calls.
func Draw(seed uint64) Scenario {
	r := rand.New(rand.NewPCG(seed, 4))
	s := Scenario{
		Replicas: pick(r, 1, 1, 2, 3, 5, 12),
		Latency:  Latency{seconds(pick(r, 0.02, 0.1, 0.4, 1.5)), pick(r, 0, 0.3, 0.6, 1)},
		Failing:  pick(r, 0, 0, 0.01, 0.05, 0.3),
		Victim:   pick(r, Nobody, Everyone, Everyone, OneReplica, Bot, Bot, Tenant, Impatient),
		Fault:    pick(r, Faults...),
	}
	if s.Victim == Tenant {
		s.Fault = pick(r, Faults[:AccountFaults]...)
	}
	rate := pick(r, 0.5, 2, 10, 40)
	s.Load = Load{PerSecond: rate, For: seconds(max(1200/rate, 60)), Deadline: s.Latency.times(pick(r, 1.5, 3, 10, 30)), Seed: seed}
	s.From = s.Load.For / 4
	s.To = s.From + time.Duration(pick(r, 0.005, 0.03, 0.1, 0.4)*float64(s.Load.For))
	s.Extra = rate * pick(r, 0.2, 1, 5)
	return s
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }
func seconds(n float64) time.Duration       { return time.Duration(n * float64(time.Second)) }

func (s Scenario) String() string {
	return fmt.Sprintf("%v calls a second on %d replicas, latency %v, deadline %v, %v failing; %s for %s (%v a second) from %v to %v",
		s.Load.PerSecond, s.Replicas, s.Latency, s.Load.Deadline, s.Failing, s.Fault.Name, s.Victim, s.Extra, s.From, s.To)
}

type victimKey struct{}

// Charge is a function for otelsearch.WithCharge that gives a [Tenant] its own account.
func Charge[Q any](ctx context.Context, _ Q) engine.Charge {
	if ctx.Value(victimKey{}) == Tenant {
		return engine.Charge{Account: "tenant"}
	}
	return engine.Charge{}
}

// Bare protects nothing.
func Bare(search Search) Search { return search }

// Run calls protect once for each replica, and sends the load through the results.
// It returns the load's calls, without the victim's extra ones.
func (s Scenario) Run(protect func(Search) Search) Calls {
	var start time.Time
	var replicas, extra []Search
	for i := range s.Replicas {
		search := protect(func(ctx context.Context) error { return s.answer(ctx, i, time.Since(start)) })
		replicas = append(replicas, search)
		extra = append(extra, func(ctx context.Context) error { return search(context.WithValue(ctx, victimKey{}, s.Victim)) })
	}
	start = time.Now()
	var victim sync.WaitGroup
	defer victim.Wait()
	if s.Victim == Bot || s.Victim == Tenant || s.Victim == Impatient {
		load := Load{PerSecond: s.Extra, For: s.To - s.From, Deadline: s.Load.Deadline, Seed: ^s.Load.Seed}
		if s.Victim == Impatient {
			load.Deadline = s.Latency.Median / 10
		}
		victim.Go(func() {
			time.Sleep(s.From)
			load.Run(extra)
		})
	}
	return s.Load.Run(replicas)
}

func (s Scenario) answer(ctx context.Context, replica int, now time.Duration) error {
	number, _ := ctx.Value(numberKey{}).(uint64)
	r := rand.New(rand.NewPCG(s.Load.Seed, number))
	takes, victim := s.Latency.draw(r), ctx.Value(victimKey{})
	switch faulty := victim == Bot || victim == Tenant || s.affects(replica) && now >= s.From && now < s.To; {
	case faulty && s.Fault.Err == nil:
		return Hang(ctx)
	case faulty:
		return After(takes/4, s.Fault.Err)(ctx)
	case r.Float64() < s.Failing:
		return After(takes/4, ErrServer)(ctx)
	}
	return Sleep(ctx, takes)
}

func (s Scenario) affects(replica int) bool {
	return s.Victim == Everyone || s.Victim == OneReplica && replica == 0
}

// Kept returns how many of the bare run's answers the protected run got too, and
// how many there were. It leaves out the calls that the fault really met, and those
// in the rest after it: 30% of its length, a second, and a deadline.
func (s Scenario) Kept(bare, protected Calls) (kept, of int) {
	rested := s.To + (s.To-s.From)*3/10 + time.Second + s.Load.Deadline
	for i, c := range bare {
		if c.Err != nil || s.affects(c.Replica) && c.At >= s.From && c.At < rested {
			continue
		}
		if of++; protected[i].Err == nil {
			kept++
		}
	}
	return kept, of
}
