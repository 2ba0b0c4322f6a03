package host

import "golang.org/x/sys/unix"

// hostMemory returns the machine's memory, or zero. macOS compresses and swaps
// to make room, so what is free says little about how large the process can grow.
func hostMemory(int64) int64 {
	total, _ := unix.SysctlUint64("hw.memsize")
	return int64(total)
}
