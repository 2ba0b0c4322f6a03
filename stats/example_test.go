package stats_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/otelsearch/otelsearch/stats"
)

func ExampleReader_Read() {
	server := must(miniredis.Run())
	defer server.Close()
	server.HSet("engine_stats:brave:"+time.Now().UTC().Format(time.DateOnly), "queries", "200", "errors", "3")
	ctx, url := context.Background(), server.Addr()

	reader, err := stats.NewReader(stats.WithURL(url))
	if err != nil {
		panic(err)
	}
	defer reader.Close()

	week, err := reader.Read(ctx, stats.Query{Days: 7})
	if err != nil {
		panic(err)
	}
	for _, problem := range week.Problems {
		log.Print(problem)
	}
	for _, day := range week.Days {
		fmt.Println(day.Engine, day.Queries, day.ErrorRate())
		if p95, known := day.Detail.Percentile(95); known {
			fmt.Println("p95:", p95)
		}
	}
	// Output: brave 200 0.015
}
