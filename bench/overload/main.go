//go:build linux

// Command overload compares the guard with other Go load shedders.
//
// Each run starts a real HTTP server in a child process on one core, and sends
// it open-loop Poisson traffic over loopback from another. It needs two idle
// cores and taskset. It prints each run, and then the median of each figure.
//
//	go run ./overload -workloads heavy,flood       # three runs of 20s behind each guard
//	go run ./overload -workloads flood -guards otelsearch,none -runs 1 -for 5s
package main

import (
	"flag"
	"fmt"
	"log"
	"maps"
	"slices"
	"strings"
	"time"
)

func main() {
	log.SetFlags(0)
	var (
		workloadNames = flag.String("workloads", names(workloads), "the workloads to run")
		guardNames    = flag.String("guards", names(guards), "the protections to compare")
		length        = flag.Duration("for", 20*time.Second, "how long each run sends")
		seed          = flag.Uint64("seed", 1, "the seed of the first run's arrivals")
		runs          = flag.Int("runs", 3, "how many runs to take the median of")
		timeline      = flag.Bool("timeline", false, "also print each half second")
		child         = flag.String("serve", "", "be the server, behind this protection")
	)
	flag.Parse()
	if *child != "" {
		log.Fatal(serve(*child))
	}
	chosenWorkloads, chosenGuards := choose("workload", workloads, *workloadNames), choose("guard", guards, *guardNames)
	if err := pinSelf(); err != nil {
		log.Fatal(err)
	}
	for _, name := range chosenWorkloads {
		fmt.Printf("%s: %s\n", name, workloads[name].about)
		// The guards take turns, so that a slow spell of the machine falls on all.
		reports := make(map[string][]*report)
		for i := range *runs {
			for _, guard := range chosenGuards {
				r, err := run(workloads[name], guard, *length, *seed+uint64(i))
				if err != nil {
					log.Fatalf("%s behind %s: %v", name, guard, err)
				}
				reports[guard] = append(reports[guard], r)
				fmt.Printf("  run %d, %s: %s\n", i+1, guard, medians([]*report{r}))
				if *timeline {
					r.printTimeline()
				}
			}
		}
		if *runs > 1 {
			for _, guard := range chosenGuards {
				fmt.Printf("  MEDIAN of %d, %s: %s\n", *runs, guard, medians(reports[guard]))
			}
		}
	}
}

// choose splits a list of names, and ends the program if one is unknown.
func choose[V any](what string, known map[string]V, list string) []string {
	chosen := strings.Split(list, ",")
	for _, name := range chosen {
		if _, ok := known[name]; !ok {
			log.Fatalf("unknown %s %q: want some of %s", what, name, names(known))
		}
	}
	return chosen
}

func names[V any](m map[string]V) string { return strings.Join(slices.Sorted(maps.Keys(m)), ",") }
