package otelsearch_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/callpath"
	"github.com/otelsearch/otelsearch/retry"
)

type searcher = engine.Engine[string, engine.Outcome]

var (
	errBusy = errors.New("busy") // a client's own word for a rate limit

	teachBusy = otelsearch.WithClassifier(func(err error) engine.Status {
		if errors.Is(err, errBusy) {
			return engine.StatusRateLimited
		}
		return engine.Classify(err)
	})
)

// decorated hides e behind a user's decorator, which passes its errors through change.
func decorated(e searcher, change func(error) error) searcher {
	return engine.Func(func(ctx context.Context, q string) (engine.Outcome, error) {
		o, err := e.Search(ctx, q)
		if err != nil {
			err = change(err)
		}
		return o, err
	})
}

func wrapping(err error) error { return fmt.Errorf("decorator: %w", err) }

func flattening(err error) error { return errors.New(err.Error()) }

func wantVerdict(ctx context.Context, t *testing.T, e searcher, want engine.Verdict) {
	t.Helper()
	if _, got, err := callpath.Search(ctx, e, "q"); got.Verdict != want {
		t.Errorf("got %+v (%v), want %+v", got.Verdict, err, want)
	}
}

func TestRateLimitThatOnlyWrapKnowsIsRetried(t *testing.T) {
	byStatus := retry.WithRetryIf(func(err error) bool { return engine.Classify(err) == engine.StatusRateLimited })
	for name, build := range map[string]func(searcher) searcher{
		"directly":         func(e searcher) searcher { return retry.Wrap(e) },
		"past a decorator": func(e searcher) searcher { return retry.Wrap(decorated(e, wrapping)) },
		"put in new words": func(e searcher) searcher { return retry.Wrap(decorated(e, flattening)) },
		"with WithRetryIf": func(e searcher) searcher { return retry.Wrap(e, byStatus) },
		"among decorators": func(e searcher) searcher { return decorated(retry.Wrap(decorated(e, wrapping)), wrapping) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, start := newRig(t), time.Now()
				attempts := []search{
					returning(engine.Outcome{}, errBusy),
					returning(engine.Outcome{Status: engine.StatusRateLimited, RetryAfter: 5 * time.Second}, nil),
					returning(engine.Outcome{Results: 1}, nil),
				}
				wantVerdict(t.Context(), t, build(r.wrap(func(ctx context.Context, q string) (engine.Outcome, error) {
					defer func() { attempts = attempts[1:] }()
					return attempts[0](ctx, q)
				}, teachBusy)), engine.Verdict{})
				if r.want(counts{"calls rate_limited": 2, "calls ok": 1, "results": 1}); time.Since(start) < 5*time.Second {
					t.Errorf("waited only %v", time.Since(start))
				}
			})
		})
	}
}

func TestVerdictIsThatOfTheCallWhoseResultIsReturned(t *testing.T) {
	r := newRig(t)
	good, busy := r.wrap(returning(engine.Outcome{Results: 1}, nil)), r.wrap(returning(engine.Outcome{}, errBusy), teachBusy)
	broken, captcha := r.wrap(returning(engine.Outcome{}, io.EOF)), r.wrap(returning(engine.Outcome{Reason: engine.ReasonCaptcha}, nil))
	// firstOf runs engines at once, and returns what the first did.
	firstOf := func(engines ...searcher) search {
		return func(ctx context.Context, q string) (engine.Outcome, error) {
			var wg sync.WaitGroup
			defer wg.Wait()
			for _, e := range engines[1:] {
				wg.Go(func() { _, _ = e.Search(ctx, q) })
			}
			return engines[0].Search(ctx, q)
		}
	}
	blocked := engine.Verdict{Status: engine.StatusBlocked, Reason: engine.ReasonCaptcha}
	for range 20 {
		wantVerdict(t.Context(), t, engine.Func(firstOf(good, busy, captcha)), engine.Verdict{})
		wantVerdict(t.Context(), t, engine.Func(firstOf(busy, good, broken)), engine.Verdict{Status: engine.StatusRateLimited})
		wantVerdict(t.Context(), t, engine.Func(firstOf(broken, good, busy)), engine.Verdict{Status: engine.StatusError})
		wantVerdict(t.Context(), t, decorated(r.wrap(firstOf(captcha, good, busy)), wrapping), blocked)
	}
}

type (
	errorList []string
	boxed     struct{ error }
)

func (errorList) Error() string { return "list" }

func TestErrorThatCannotBeComparedKeepsItsVerdict(t *testing.T) {
	limited := otelsearch.WithClassifier(func(error) engine.Status { return engine.StatusRateLimited })
	e := newRig(t).wrap(returning(engine.Outcome{}, boxed{errorList{}}), limited)
	wantVerdict(t.Context(), t, engine.Func(e.Search), engine.Verdict{Status: engine.StatusRateLimited})
}

func TestCallMayOutliveItsCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		busy := r.wrap(returning(engine.Outcome{}, errBusy), teachBusy)
		wantVerdict(t.Context(), t, engine.Func(func(ctx context.Context, q string) (o engine.Outcome, _ error) {
			go func() { _, _ = busy.Search(ctx, q) }() // as a cache refreshes an entry
			return o, nil
		}), engine.Verdict{})
		synctest.Wait()
		r.want(counts{"calls rate_limited": 1})
	})
}

func TestFailureJoinedWithARefusalIsOneFailedCall(t *testing.T) {
	r := newRig(t)
	for _, failure := range []error{io.EOF, context.DeadlineExceeded, &engine.HTTPError{StatusCode: 429}} {
		_, _ = r.wrap(returning(engine.Outcome{}, errors.Join(failure, engine.ErrRefused))).Search(t.Context(), "q")
	}
	r.want(counts{"calls error": 1, "calls timeout": 1, "calls rate_limited": 1})
}

func TestWhoMaySetAReason(t *testing.T) {
	r := newRig(t)
	judge := func(v engine.Verdict) otelsearch.Option {
		return otelsearch.WithJudge(func(error) engine.Verdict { return v })
	}
	for _, e := range []searcher{
		r.wrap(returning(engine.Outcome{}, engine.WithReason(io.EOF, engine.ReasonBadRequest))),
		r.wrap(returning(engine.Outcome{Reason: engine.ReasonCaptcha}, nil)),
		r.wrap(returning(engine.Outcome{}, io.EOF), judge(engine.Verdict{Reason: engine.ReasonQuota})),
		r.wrap(returning(engine.Outcome{}, io.EOF), judge(engine.Verdict{Reason: 99})),
		r.wrap(returning(engine.Outcome{}, &engine.HTTPError{StatusCode: 401}), teachBusy),
	} {
		_, _ = e.Search(t.Context(), "q")
	}
	r.want(counts{
		"calls error": 3, "calls blocked": 1, "calls rate_limited": 1,
		"failures bad_request": 1, "failures captcha": 1, "failures quota": 1, "failures auth": 1,
	})
}

func TestBoundedCallIsCountedOnceWhenItsTimeIsUp(t *testing.T) {
	for name, build := range map[string]func(searcher) searcher{
		"directly":         func(e searcher) searcher { return e },
		"past a decorator": func(e searcher) searcher { return retry.Wrap(decorated(e, wrapping)) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, g := newRig(t), new(fakeGate)
				deaf := build(r.wrap(func(context.Context, string) (engine.Outcome, error) {
					time.Sleep(time.Hour)
					return engine.Outcome{Results: 1}, nil
				}, otelsearch.WithGate(g)))
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				reports := make(chan callpath.Report)
				go func() {
					left := new(callpath.Ticket)
					left.Close()
					_, report, _ := callpath.Search(left.Issue(ctx, callpath.Terms{}), deaf, "q")
					reports <- report
				}()
				time.Sleep(2 * time.Second)
				r.want(counts{"calls timeout": 1})

				timeout := engine.Verdict{Status: engine.StatusTimeout}
				if report := <-reports; report.Verdict != timeout || report.Latency != time.Second {
					t.Errorf("got %+v", report)
				}
				r.want(counts{"calls timeout": 1})
				g.wantHeard(t, timeout)
			})
		})
	}
}

func TestReportComesBackPastADecorator(t *testing.T) {
	r, answer := newRig(t), engine.Outcome{Results: 2, OffTopic: true}
	backup := new(callpath.Ticket).Issue(t.Context(), callpath.Terms{Backup: true})
	_, report, _ := callpath.Search(backup, decorated(r.wrap(returning(answer, nil)), wrapping), "q")
	if !report.Described || report.Outcome != answer || report.Record.Name() != "e" {
		t.Errorf("got %+v", report)
	}
	r.want(counts{"calls ok": 1, "results": 2, "flagged off_topic": 1, "backup calls": 1, "backup ok": 1, "backup off_topic": 1})

	_, report, _ = callpath.Search(t.Context(), decorated(r.wrap(returning(answer, engine.ErrRefused)), wrapping), "q")
	if !report.Refused || report.Record == nil {
		t.Errorf("got %+v", report)
	}
}
