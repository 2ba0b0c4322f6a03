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

	current *flight.Call[Q, R] // the latest to start
	hard    bool               // an earlier engine has shown the query to be a hard one
	oneShot bool               // the query could not be sent again

	best     *flight.Call[Q, R] // or nil
	accepted bool
}

func (s *search[Q, R]) run(ctx context.Context) {
	for !s.accepted {
		now := time.Now()
		wait := s.startWhatIsDue(ctx, now)
		if s.flight.Pending() == 0 {
			return
		}
		if c := s.flight.Next(now, wait); c != nil {
			s.receive(c)
		}
	}
}

// startWhatIsDue returns how long to wait before another call may be due.
func (s *search[Q, R]) startWhatIsDue(ctx context.Context, now time.Time) time.Duration {
	for s.current == nil || ctx.Err() == nil && (s.hedging || s.current.Done) {
		index, plan := s.next(now)
		if index < 0 || s.oneShot && s.flight.Sent() {
			break
		}
		if wait := s.untilHedge(now); wait > 0 {
			return wait
		}
		if s.oneShot = s.flight.Sent() && s.engines[index].OneShot(s.query); !s.oneShot {
			plan.Backup = s.hard
			s.current = s.flight.Start(index, s.engines[index], plan)
		}
	}
	return flight.Forever
}

// next returns the engine to ask next, or -1, and how to ask it.
func (s *search[Q, R]) next(now time.Time) (index int, plan flight.Plan) {
	index, plan = len(s.flight.Calls), flight.Plan{Start: now, Timeout: s.timeout}
	if index < len(s.engines)-1 {
		return index, plan
	}
	queueing := flight.Plan{Start: now, Timeout: s.timeout, MaxQueue: s.timeout}
	switch earliest := s.earliestTurn(queueing); {
	case index == len(s.engines):
		return earliest, queueing
	case earliest < 0: // the last engine need not wait for the second pass
		return index, queueing
	}
	return index, plan
}

// earliestTurn returns the engine of the second pass that is to be asked next, or -1.
func (s *search[Q, R]) earliestTurn(plan flight.Plan) int {
	earliest := -1
	for i, c := range s.flight.Calls {
		if s.flight.CouldQueue(c, plan) && (earliest < 0 || c.Refusal().Until.Before(s.flight.Calls[earliest].Refusal().Until)) {
			earliest = i
		}
	}
	return earliest
}

// untilHedge returns how long to wait before asking again, or 0 if the next call is to
// start now. It may then have spent a hedge.
//
// The budget is for ordinary times. It does not hold for a call that has outlasted all
// of its engine's recent answers, nor for a late call to an engine whose calls have
// been hanging. An engine that has stalled is not waited for at all.
func (s *search[Q, R]) untilHedge(now time.Time) time.Duration {
	c := s.current
	if c == nil || c.Done {
		return 0
	}
	pace := c.Engine.Pace()
	if pace.Stalled {
		return 0
	}
	if pace.Longest == 0 { // a new engine may be a slow one, but must leave time for the next
		pace.Usual = c.Allowed() / 3
		pace.Longest = pace.Usual
	}
	usual := max(pace.Usual, flight.Floor)
	// Meanwhile other searches may find that the engine has stalled, or earn a hedge.
	lookAgain := max(usual/8, flight.Floor)
	// A hedge is of no use after the deadline, however long the engine usually takes.
	if left := c.Left(now, max(min(usual, c.Allowed()*3/4), flight.Floor), s.timeout); left > 0 {
		return min(left, lookAgain)
	}
	if c.Left(now, usual, s.timeout) <= 0 {
		c.Missed()
	}
	if left := c.Left(now, pace.Longest, s.timeout); left > 0 && !pace.Hanging && !s.hedges.Spend() {
		return min(left, lookAgain)
	}
	s.hard = true
	return 0
}

func (s *search[Q, R]) receive(c *flight.Call[Q, R]) {
	if v := c.Report.Verdict; c.Err != nil {
		timedOut := v.Status == engine.StatusTimeout && !c.Engine.Pace().Stalled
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
