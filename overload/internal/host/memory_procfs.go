//go:build !darwin && !windows

package host

import "os"

// hostMemory returns how large the process could grow from own bytes, or zero.
func hostMemory(own int64) int64 {
	available := field(readFile(os.DirFS("/proc"), "meminfo"), "MemAvailable:")
	if available == 0 {
		return 0
	}
	return own + available<<10
}
