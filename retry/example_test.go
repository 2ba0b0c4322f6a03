package retry_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/retry"
)

func ExampleWrap() {
	attempts := 0
	api := engine.Func(func(context.Context, engine.Query) (engine.Response, error) {
		if attempts++; attempts == 1 {
			return engine.Response{}, engine.ErrRateLimited
		}
		return engine.Response{Results: []engine.Result{{Title: "Go"}}}, nil
	})

	measured, err := otelsearch.Wrap("web", api, engine.Describe)
	if err != nil {
		log.Fatal(err)
	}
	web := retry.Wrap(measured)

	answer, err := web.Search(context.Background(), engine.Query{Text: "go"})
	fmt.Println(answer.Results[0].Title, err, attempts)
	// Output: Go <nil> 2
}

func ExampleWithRetryIf() {
	api := engine.Func(func(context.Context, string) (string, error) { return "", context.DeadlineExceeded })

	patient := retry.Wrap(api,
		retry.WithBackoff(10*time.Millisecond, time.Second),
		retry.WithRetryIf(func(err error) bool {
			status := engine.Classify(err)
			return status == engine.StatusRateLimited || status == engine.StatusTimeout
		}),
	)

	_, err := patient.Search(context.Background(), "go")
	fmt.Println(err)
	// Output: context deadline exceeded
}
