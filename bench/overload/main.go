//go:build linux

// Command overload compares the guard with other Go load shedders.
//
// Each run starts a real HTTP server in a child process on one core, and sends
// it open-loop Poisson traffic over loopback from another. It needs two idle
// cores and taskset.
//
//	go run ./overload                              # everything
//	go run ./overload -for 5s -workloads flood -guards otelsearch,none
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
	if err := pinSelf(); err != nil {
		log.Fatal(err)
	}
	for name := range strings.SplitSeq(*workloadNames, ",") {
		w, ok := workloads[name]
		if !ok {
			log.Fatalf("unknown workload %q: want some of %s", name, names(workloads))
		}
		fmt.Printf("%s: %s\n", name, w.about)
		// The guards take turns, so that a slow spell of the machine falls on all.
		reports := make(map[string][]*report)
		for i := range *runs {
			for guard := range strings.SplitSeq(*guardNames, ",") {
				if guards[guard] == nil {
					log.Fatalf("unknown guard %q: want some of %s", guard, names(guards))
				}
				r, err := run(w, guard, *length, *seed+uint64(i))
				if err != nil {
					log.Fatalf("%s behind %s: %v", name, guard, err)
				}
				reports[guard] = append(reports[guard], r)
				r.print(guard)
				if *timeline {
					r.printTimeline()
				}
			}
		}
		if *runs > 1 {
			for guard := range strings.SplitSeq(*guardNames, ",") {
				printMedian(guard, reports[guard])
			}
		}
	}
}

func names[V any](m map[string]V) string { return strings.Join(slices.Sorted(maps.Keys(m)), ",") }
