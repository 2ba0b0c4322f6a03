package host

import (
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
)

// Running counts the goroutines that are on a CPU or were preempted from one, by
// the value of a pprof label. Those without the label count under "", unless they
// are only on their way to a handler: those are queued work, not background work.
//
// It takes a goroutine profile, whose cost grows with the number of goroutines.
func Running(label string) map[string]int {
	var profile strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a Builder does not fail
	return countRunning(profile.String(), label)
}

// countRunning reads a profile in text form. Blank lines part its groups of like
// goroutines, each of which starts "COUNT @ PC PC..." and may list its labels.
func countRunning(profile, label string) map[string]int {
	counts := make(map[string]int)
	key := strconv.Quote(label) + `:"`
	_, profile, _ = strings.Cut(profile, "\n")
	for group := range strings.SplitSeq(profile, "\n\n") {
		count, stack, _ := strings.Cut(group, " @ ")
		stack, details, _ := strings.Cut(stack, "\n")
		innermost, _, _ := strings.Cut(stack, " ")
		n, _ := strconv.Atoi(count)
		if pc, err := strconv.ParseUint(innermost, 0, 64); err == nil && n > 0 && isRunning(uintptr(pc)) {
			_, value, _ := strings.Cut(details, key)
			value, _, _ = strings.Cut(value, `"`)
			if value != "" || !unstarted(uintptr(pc)) && !betweenHandlers(details) {
				counts[value] += n
			}
		}
	}
	return counts
}

// isRunning tells from a goroutine's innermost frame whether it is using CPU.
func isRunning(pc uintptr) bool {
	name := runtime.FuncForPC(pc - 1).Name()
	for _, prefix := range waitingIn {
		if strings.HasPrefix(name, prefix) {
			return false
		}
	}
	return true
}

func unstarted(pc uintptr) bool {
	f := runtime.FuncForPC(pc)
	return f != nil && pc <= f.Entry()+4 // a profile adds one instruction to the address
}

// betweenHandlers reports whether a stack is that of net/http at its own work, such as
// accepting a connection or parsing a request.
func betweenHandlers(stack string) bool {
	return strings.Contains(stack, "\tnet/http.") && !strings.Contains(stack, ".ServeHTTP+")
}

// waitingIn has the functions in which a goroutine can be off the CPU.
var waitingIn = []string{
	"runtime.gopark",
	"runtime.coro", // an iter.Pull coroutine, or its caller, while the other runs
	// In C or in the kernel, Go cannot tell work from sleep, so neither is held against a task.
	"runtime.cgocall", "runtime.notetsleepg", "runtime.sigNoteSleep", "runtime.syscall", "syscall.",
	"runtime.goroutineProfileWithLabels", // the caller of Running
}
