package host

import (
	"cmp"
	"io/fs"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
)

// A cgroup reads the limits that Linux control groups put on this process. A
// file that is missing or malformed sets no limit, as on every other system.
type cgroup struct {
	root fs.FS
	// The process's own group and its ancestors, any of which may set a limit.
	cpuDirs, memoryDirs []string
}

func findCgroup(root fs.FS) cgroup {
	groups, mounts := readFile(root, "proc/self/cgroup"), readFile(root, "proc/self/mountinfo")
	return cgroup{root, cgroupDirs("cpu", groups, mounts), cgroupDirs("memory", groups, mounts)}
}

// cores returns the tightest CPU quota, or infinity.
func (c cgroup) cores() float64 {
	cores := math.Inf(1)
	for _, dir := range c.cpuDirs {
		quota, period, v2 := strings.Cut(readFile(c.root, dir, "cpu.max"), " ")
		if !v2 {
			quota, period = readFile(c.root, dir, "cpu.cfs_quota_us"), readFile(c.root, dir, "cpu.cfs_period_us")
		}
		if q, p := amount(quota), amount(period); q > 0 && p > 0 {
			cores = min(cores, float64(q)/float64(p))
		}
	}
	return cores
}

// memory returns the usage and limit of the group with the least room left, or zeros.
func (c cgroup) memory() (used, limit int64) {
	for _, dir := range c.memoryDirs {
		if u, l := c.groupMemory(dir); l > 0 && (limit == 0 || l-u < limit-used) {
			used, limit = max(u, 0), l
		}
	}
	return used, limit
}

// groupMemory reads one group. Its usage leaves out the kernel's caches of pages
// and of file names, which are dropped before anything is slowed or killed.
func (c cgroup) groupMemory(dir string) (used, limit int64) {
	read := func(name string) int64 { return amount(readFile(c.root, dir, name)) }

	// From memory.high on, v2 stalls the process to reclaim memory.
	limit = read("memory.max")
	if high := read("memory.high"); high > 0 && (limit == 0 || high < limit) {
		limit = high
	}
	if limit > 0 {
		stat := readFile(c.root, dir, "memory.stat")
		return read("memory.current") - field(stat, "active_file") - field(stat, "inactive_file") - field(stat, "slab_reclaimable"), limit
	}

	// The hierarchical limit includes ancestors that are not mounted, such as an ECS task's group.
	stat := readFile(c.root, dir, "memory.stat")
	if limit = cmp.Or(field(stat, "hierarchical_memory_limit"), read("memory.limit_in_bytes")); limit == 0 {
		return 0, 0
	}
	// v1 gives only the total of kernel memory. When that is large, it is nearly all cache.
	caches := field(stat, "total_active_file") + field(stat, "total_inactive_file") + read("memory.kmem.usage_in_bytes")
	return read("memory.usage_in_bytes") - caches, limit
}

// mountEscapes undoes the kernel's escaping of paths in mountinfo.
var mountEscapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// cgroupDirs returns the directories that control one resource, from the
// process's own up to the mount point, given /proc/self/cgroup and mountinfo.
func cgroupDirs(controller, groups, mounts string) []string {
	group, fsType := ownGroup(controller, groups)
	for line := range strings.Lines(mounts) {
		// ID PARENT DEVICE ROOT MOUNTPOINT ... - TYPE SOURCE OPTIONS
		before, after, _ := strings.Cut(line, " - ")
		mount, kind := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(kind) < 3 || kind[0] != fsType || fsType == "cgroup" && !listed(controller, kind[2]) {
			continue
		}
		// A container often has only its own part of the tree mounted.
		below, ok := strings.CutPrefix(withSlash(group), withSlash(mountEscapes.Replace(mount[3])))
		if below = path.Clean(below); !ok || !fs.ValidPath(below) {
			continue
		}
		top := strings.TrimPrefix(mountEscapes.Replace(mount[4]), "/")
		var dirs []string
		for ; below != "."; below = path.Dir(below) {
			dirs = append(dirs, path.Join(top, below))
		}
		return append(dirs, top)
	}
	return nil
}

// ownGroup finds the process's group for a controller, and the type of file
// system that holds it. Where both versions are mounted, v1 has the controller.
func ownGroup(controller, groups string) (group, fsType string) {
	for line := range strings.Lines(groups) {
		// ID:CONTROLLERS:PATH
		switch parts := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3); {
		case len(parts) < 3:
		case listed(controller, parts[1]):
			return parts[2], "cgroup"
		case parts[1] == "":
			group, fsType = parts[2], "cgroup2"
		}
	}
	return group, fsType
}

func withSlash(dir string) string { return strings.TrimSuffix(dir, "/") + "/" }

func listed(name, list string) bool { return slices.Contains(strings.Split(list, ","), name) }

// readFile returns a file's text, or nothing if it cannot be read.
func readFile(root fs.FS, elem ...string) string {
	text, _ := fs.ReadFile(root, path.Join(elem...))
	return string(text)
}

// field returns the amount on the line of text that starts with name.
func field(text, name string) int64 {
	for line := range strings.Lines(text) {
		if rest, ok := strings.CutPrefix(line, name+" "); ok {
			return amount(strings.TrimSuffix(rest, " kB\n"))
		}
	}
	return 0
}

// amount reads a positive number. It gives zero for the kernel's ways to say
// "no limit": "max", -1, and a number near the largest.
func amount(text string) int64 {
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil || n < 0 || n > 1<<52 {
		return 0
	}
	return n
}
