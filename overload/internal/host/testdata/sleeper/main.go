// Command sleeper prints how many running goroutines a task has that sleeps in C.
// It is a program because a test cannot use cgo.
package main

// #include <unistd.h>
// static volatile int asleep;
// static void fall_asleep(void) { asleep = 1; for (;;) sleep(60); }
// static int is_asleep(void) { return asleep; }
import "C"

import (
	"context"
	"fmt"
	"runtime"
	"runtime/pprof"

	"github.com/otelsearch/otelsearch/overload/internal/host"
)

func main() {
	go pprof.Do(context.Background(), pprof.Labels("task", "sleeper"), func(context.Context) { C.fall_asleep() })
	for C.is_asleep() == 0 {
		runtime.Gosched()
	}
	fmt.Print(host.Running("task")["sleeper"])
}
