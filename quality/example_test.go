package quality_test

import (
	"fmt"
	"time"

	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

func Example() {
	// Two good weeks, then a day on which the engine answers with little.
	var days []stats.Day
	for date := 1; date <= 15; date++ {
		days = append(days, stats.Day{
			Engine: "wiki",
			Start:  time.Date(2026, time.June, date, 0, 0, 0, 0, time.UTC),
			Totals: stats.Totals{Queries: 1000, ResultsReturned: 9500, TotalLatencyMS: 80_000, TotalScore: 4_000_000},
		})
	}
	days[14].ResultsReturned = 2375
	now := time.Date(2026, time.June, 15, 23, 0, 0, 0, time.UTC)

	for _, report := range quality.Check(days, now) {
		for _, finding := range report.Findings {
			fmt.Println(report.Engine+":", finding.Text)
		}
	}
	for _, c := range quality.Calibrate(days, now) {
		fmt.Printf("%s: weight %.2f, score scale %.2f\n", c.Engine, c.Weight, c.ScoreScale)
	}
	// Output:
	// wiki: Results per answer is 2.38, and has been worse than the usual 9.5 since Mon 15 Jun.
	// wiki: weight 0.20, score scale 0.25
}
