// This program is built against release 2. For each number that it reads, it makes
// up to that many calls under a monthly quota of 300, and prints how many passed.
// For a negative number the calls meet a rate limit.
package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/gate"
)

func main() {
	g, err := gate.New(gate.WithLimits("brave", gate.Limits{PerMonth: 300}))
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()
	time.Sleep(time.Second) // to connect
	for {
		var calls, passed int
		if _, err := fmt.Scan(&calls); err != nil {
			return
		}
		verdict := engine.Verdict{}
		if calls < 0 {
			calls, verdict = -calls, engine.Verdict{Status: engine.StatusRateLimited, RetryAfter: time.Hour}
		}
		for range calls {
			if permit, err := g.Admit(context.Background(), "brave"); err == nil {
				permit.Done(verdict, time.Millisecond)
				passed++
			}
		}
		fmt.Println(passed)
	}
}
