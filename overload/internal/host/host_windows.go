package host

import (
	"time"

	"github.com/mackerelio/go-osstat/memory"
	"golang.org/x/sys/windows"
)

func processCPU() time.Duration {
	var created, exited, kernel, user windows.Filetime
	_ = windows.GetProcessTimes(windows.CurrentProcess(), &created, &exited, &kernel, &user) // fails only on a bad handle
	return span(kernel) + span(user)
}

// span reads a Filetime that holds a length of time rather than a date.
func span(t windows.Filetime) time.Duration {
	return (time.Duration(t.HighDateTime)<<32 | time.Duration(t.LowDateTime)) * 100
}

// hostMemory returns how large the process could grow from own bytes, or zero.
func hostMemory(own int64) int64 {
	stats, err := memory.Get()
	if err != nil {
		return 0
	}
	return own + int64(stats.Free)
}
