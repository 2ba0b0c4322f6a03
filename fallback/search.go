package fallback

import (
	"cmp"
	"context"
	"reflect"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/flight"
)

// A search is one walk along a chain. It has two passes. The first asks each engine
// in order, and takes only a turn that is free now. The second goes back to those
// that had none, the one with the earliest turn first, and queues.
type search[Q, R any] struct {
	*Chain[Q, R]
	query  Q
	flight flight.Flight[Q, R]

	steps   []step[R]       // one for each engine asked so far
	current *flight.Call[R] // the latest to start
	hard    bool            // an earlier engine has shown the query to be a hard one
	oneShot bool            // the query could not be sent again

	best     *flight.Call[R] // or nil
	accepted bool
}

// A step is the latest call to one engine.
type step[R any] struct {
	*flight.Call[R]
	queued bool // it was allowed to wait for its turn
	judged bool // the search has seen how it ended
}

func (s *search[Q, R]) run(ctx context.Context) {
	for !s.accepted {
		var until time.Time
		if next, plan, ok := s.next(ctx); ok {
			if until = s.hedgeAt(plan); !until.After(plan.Start) {
				s.start(next, plan)
				continue
			}
		}
		if s.flight.Pending() == 0 {
			return
		}
		if c := s.flight.Next(until); c != nil {
			s.receive(c)
		}
	}
}

// next returns the engine to ask next and how, if there is one.
func (s *search[Q, R]) next(ctx context.Context) (index int, plan flight.Plan, ok bool) {
	if s.current != nil && (ctx.Err() != nil || !s.current.Done && !s.hedging || s.oneShot && s.flight.Sent()) {
		return 0, plan, false
	}
	plan = flight.Plan{Start: time.Now(), Timeout: s.timeout}
	if index = len(s.steps); index < len(s.engines)-1 {
		ok = true
	} else {
		plan.MaxQueue = s.timeout
		earliest := s.earliestTurn(plan)
		if ok = index < len(s.engines); !ok {
			index, ok = earliest, earliest >= 0
		} else if earliest >= 0 { // otherwise the last engine need not wait for the second pass
			plan.MaxQueue = 0
		}
	}
	return index, plan, ok
}

// earliestTurn returns the engine of the second pass that is to be asked next, or -1.
func (s *search[Q, R]) earliestTurn(plan flight.Plan) int {
	earliest := -1
	for i, c := range s.steps {
		if c.Done && !c.queued && s.flight.CouldQueue(s.engines[i], c.Call, plan) &&
			(earliest < 0 || c.Refusal().Until.Before(s.steps[earliest].Refusal().Until)) {
			earliest = i
		}
	}
	return earliest
}

// hedgeAt returns when to start the next call. If that is now, it may have spent a hedge.
//
// The budget is for ordinary times. It does not hold for a call that has outlasted all
// of its engine's recent answers, nor for a late call to an engine whose calls have
// been hanging. An engine that has stalled is not waited for at all.
func (s *search[Q, R]) hedgeAt(plan flight.Plan) time.Time {
	now, c := plan.Start, s.current
	if c == nil || c.Done {
		return now
	}
	pace := s.engines[c.Index].Pace()
	if pace.Stalled {
		return now
	}
	if pace.Longest == 0 { // a new engine may be a slow one, but must leave time for the next
		pace.Usual = c.Allowed() / 3
		pace.Longest = pace.Usual
	}
	// Meanwhile other searches may find that the engine has stalled, or earn a hedge.
	usual := max(pace.Usual, flight.Floor)
	lookAgain := func(left time.Duration) time.Time { return now.Add(min(left, max(usual/8, flight.Floor))) }
	// A hedge is of no use after the deadline, however long the engine usually takes.
	if left := c.Due(max(min(usual, c.Allowed()*3/4), flight.Floor), s.timeout).Sub(now); left > 0 {
		return lookAgain(left)
	}
	if !c.Due(usual, s.timeout).After(now) {
		c.Missed()
	}
	if left := c.Due(pace.Longest, s.timeout).Sub(now); left > 0 && !pace.Hanging && !s.hedges.Spend() {
		return lookAgain(left)
	}
	s.hard = true
	return now
}

func (s *search[Q, R]) start(index int, plan flight.Plan) {
	if s.oneShot = s.flight.Sent() && s.engines[index].OneShot(s.query); s.oneShot {
		return
	}
	plan.Backup = s.hard
	s.current = s.flight.Start(index, s.engines[index], plan)
	if index == len(s.steps) {
		s.steps = append(s.steps, step[R]{})
	} else {
		s.steps[index].Retract()
	}
	s.steps[index] = step[R]{Call: s.current, queued: plan.MaxQueue > 0}
}

func (s *search[Q, R]) receive(c *flight.Call[R]) {
	s.steps[c.Index].judged = true
	if v := c.Report.Verdict; c.Err != nil {
		timedOut := v.Status == engine.StatusTimeout && !s.engines[c.Index].Pace().Stalled
		s.hard = s.hard || timedOut || v.Reason == engine.ReasonBadRequest
		return
	}
	if !c.Report.Described {
		c.Report.Outcome, c.Report.Described = describe(s.query, c.Result)
	}
	if !c.Report.Described || s.accept(c.Report.Outcome) {
		s.best, s.accepted = c, true
		return
	}
	s.hard = true
	if s.best == nil || cmp.Or(merit(c.Report.Outcome)-merit(s.best.Report.Outcome), s.best.Index-c.Index) > 0 {
		s.best = c
	}
}

// describe summarises an answer that no Wrap has described, if its type allows.
func describe[Q, R any](query Q, result R) (engine.Outcome, bool) {
	if response, ok := any(result).(engine.Response); ok {
		text, _ := any(query).(engine.Query)
		return engine.Describe(text, response), true
	}
	if t := reflect.TypeFor[R](); t.Kind() == reflect.Slice && t.Elem().Kind() != reflect.Uint8 {
		return engine.Outcome{Results: reflect.ValueOf(result).Len()}, true
	}
	return engine.Outcome{}, false
}

// merit orders the answers that were not accepted: any results beat none, results on
// topic beat those off it, and then more beat fewer.
func merit(o engine.Outcome) int {
	const onTopic = 1 << 20
	results := min(max(o.Results, 0), onTopic)
	if results > 0 && !o.OffTopic {
		return onTopic + results
	}
	return results
}
