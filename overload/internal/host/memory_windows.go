package host

import "github.com/mackerelio/go-osstat/memory"

// hostMemory returns how large the process could grow from own bytes, or zero.
func hostMemory(own int64) int64 {
	stats, err := memory.Get()
	if err != nil {
		return 0
	}
	return own + int64(stats.Free)
}
