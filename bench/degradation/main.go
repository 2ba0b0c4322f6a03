// Degradation measures how well package quality finds faults: on simulated
// fleets, and on real latency series with labelled incidents.
//
//	GOWORK=off go run ./degradation -series DIR
package main

import (
	"flag"
	"log"
	"os"
	"time"
)

func main() {
	log.SetFlags(0)
	series := flag.String("series", "", "`directory` of CSV files with the columns TimeStamp, Value and Label")
	engines := flag.Int("engines", 50, "engines in each simulated fleet; 0 skips the simulation")
	seed := flag.Uint64("seed", 2027, "seed of the simulation")
	only := flag.String("fleet", "", "simulate only the fleets whose name contains one of these comma-separated `texts`")
	interval := flag.Duration("every", time.Hour, "how often a healthy fleet is checked for false alarms")
	spiky := flag.Int("spiky", 0, "simulated latency series to score like those of -series")
	timed := flag.Int("timings", 0, "engines on which to time how soon a fault is found and cleared")
	flag.Parse()

	if *series != "" {
		all, err := readAllSeries(*series)
		if err != nil {
			log.Fatal(err)
		}
		evaluateSeries(os.Stdout, all)
	}
	if *spiky > 0 {
		evaluateSeries(os.Stdout, spikySeries(*seed, *spiky))
	}
	if *timed > 0 {
		evaluateTimings(os.Stdout, *seed, *timed)
	}
	if *engines > 0 {
		evaluateFleets(os.Stdout, *seed, *engines, *only, *interval)
	}
}
