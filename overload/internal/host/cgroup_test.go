package host

import (
	"math"
	"testing"
	"testing/fstest"
)

const (
	mountV2 = "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw\n"
	mountV1 = "35 30 0:31 /docker/ab /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n" +
		"36 30 0:32 /docker/ab /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n" +
		"37 30 0:33 /docker/ab /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n"
)

func cgroupOf(files map[string]string) cgroup {
	root := make(fstest.MapFS)
	for name, text := range files {
		root[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return findCgroup(root)
}

func TestCgroupLimits(t *testing.T) {
	none := math.Inf(1)
	for name, tt := range map[string]struct {
		files       map[string]string
		cores       float64
		used, limit int64
	}{
		"not Linux": {cores: none},
		"v2 in a container": {files: map[string]string{
			"proc/self/cgroup": "0::/\n", "proc/self/mountinfo": mountV2,
			"sys/fs/cgroup/cpu.max":        "50000 100000\n",
			"sys/fs/cgroup/memory.max":     "1000\n",
			"sys/fs/cgroup/memory.current": "900\n",
			"sys/fs/cgroup/memory.stat":    "anon 300\ninactive_file 400\nactive_file 200\n",
		}, cores: 0.5, used: 300, limit: 1000},
		"v2 with a tighter ancestor": {files: map[string]string{
			"proc/self/cgroup": "0::/a.slice/b:c.service\n", "proc/self/mountinfo": mountV2,
			"sys/fs/cgroup/a.slice/b:c.service/cpu.max":        "400000 100000\n",
			"sys/fs/cgroup/a.slice/b:c.service/memory.max":     "1000\n",
			"sys/fs/cgroup/a.slice/b:c.service/memory.current": "100\n",
			"sys/fs/cgroup/a.slice/cpu.max":                    "150000 100000\n",
			"sys/fs/cgroup/a.slice/memory.max":                 "2000\n",
			"sys/fs/cgroup/a.slice/memory.current":             "1900\n",
		}, cores: 1.5, used: 1900, limit: 2000},
		"v2 with memory.high, and a cache of file names": {files: map[string]string{
			"proc/self/cgroup": "0::/\n", "proc/self/mountinfo": mountV2,
			"sys/fs/cgroup/memory.max": "1000\n", "sys/fs/cgroup/memory.high": "800\n",
			"sys/fs/cgroup/memory.current": "700\n",
			"sys/fs/cgroup/memory.stat":    "slab_reclaimable 400\nslab_unreclaimable 50\nslab 450\n",
		}, cores: none, used: 300, limit: 800},
		"v2 with memory.high alone": {files: map[string]string{
			"proc/self/cgroup": "0::/\n", "proc/self/mountinfo": mountV2,
			"sys/fs/cgroup/memory.max": "max\n", "sys/fs/cgroup/memory.high": "800\n", "sys/fs/cgroup/memory.current": "700\n",
		}, cores: none, used: 700, limit: 800},
		"v2 without limits": {files: map[string]string{
			"proc/self/cgroup": "0::/\n", "proc/self/mountinfo": mountV2,
			"sys/fs/cgroup/cpu.max": "max 100000\n", "sys/fs/cgroup/memory.max": "max\n",
		}, cores: none},
		"v2 mounted at a path with a space": {files: map[string]string{
			"proc/self/cgroup": "0::/\n", "proc/self/mountinfo": `1 1 0:1 / /my\040groups rw - cgroup2 none rw`,
			"my groups/cpu.max": "25000 100000\n",
		}, cores: 0.25},
		"v2 outside the mounted part": {files: map[string]string{
			"proc/self/cgroup": "0::/../other\n", "proc/self/mountinfo": mountV2,
			"sys/fs/cgroup/cpu.max": "50000 100000\n",
		}, cores: none},
		"v1 beside v2 in a container": {files: map[string]string{
			"proc/self/cgroup":                                "0::/\n5:cpuset:/docker/ab\n4:cpu,cpuacct:/docker/ab\n3:memory:/docker/ab\n",
			"proc/self/mountinfo":                             mountV2 + mountV1,
			"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us":      "250000\n",
			"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us":     "100000\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes":      "1000\n",
			"sys/fs/cgroup/memory/memory.usage_in_bytes":      "900\n",
			"sys/fs/cgroup/memory/memory.kmem.usage_in_bytes": "200\n",
			"sys/fs/cgroup/memory/memory.stat":                "inactive_file 1\ntotal_inactive_file 100\ntotal_active_file 50\n",
		}, cores: 2.5, used: 550, limit: 1000},
		"v1 with a limit on an ancestor that is not mounted, as on ECS": {files: map[string]string{
			"proc/self/cgroup": "3:memory:/docker/ab\n", "proc/self/mountinfo": mountV1,
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712\n",
			"sys/fs/cgroup/memory/memory.usage_in_bytes": "900\n",
			"sys/fs/cgroup/memory/memory.stat":           "hierarchical_memory_limit 536870912\ntotal_inactive_file 100\n",
		}, cores: none, used: 800, limit: 512 << 20},
		"v1 without limits": {files: map[string]string{
			"proc/self/cgroup": "4:cpu,cpuacct:/docker/ab\n3:memory:/docker/ab\n", "proc/self/mountinfo": mountV1,
			"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us":  "-1\n",
			"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes":  "9223372036854771712\n",
			"sys/fs/cgroup/memory/memory.stat":            "hierarchical_memory_limit 9223372036854771712\n",
		}, cores: none},
		"v1 with another container's mount": {files: map[string]string{
			"proc/self/cgroup": "3:memory:/docker/abc\n", "proc/self/mountinfo": mountV1,
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "1000\n",
		}, cores: none},
	} {
		c := cgroupOf(tt.files)
		if used, limit := c.memory(); c.cores() != tt.cores || used != tt.used || limit != tt.limit {
			t.Errorf("%s: %v cores and %d of %d bytes, want %v and %d of %d", name, c.cores(), used, limit, tt.cores, tt.used, tt.limit)
		}
	}
}

func FuzzCgroup(f *testing.F) {
	f.Add("0::/a\n", mountV2, "50000 100000\n", "1000\n", "900\n", "inactive_file 400\n")
	f.Add("4:cpu,cpuacct:/docker/ab\n3:memory:/docker/ab\n", mountV1, "-1\n", "100000\n", "9223372036854771712\n", "total_active_file 5\n")
	f.Fuzz(func(t *testing.T, groups, mounts, quota, limit, usage, stat string) {
		c := cgroupOf(map[string]string{
			"proc/self/cgroup": groups, "proc/self/mountinfo": mounts,
			"sys/fs/cgroup/a/cpu.max": quota, "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": quota,
			"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": limit,
			"sys/fs/cgroup/a/memory.max":                  limit, "sys/fs/cgroup/memory/memory.limit_in_bytes": limit,
			"sys/fs/cgroup/a/memory.current": usage, "sys/fs/cgroup/memory/memory.usage_in_bytes": usage,
			"sys/fs/cgroup/a/memory.stat": stat, "sys/fs/cgroup/memory/memory.stat": stat,
		})
		if used, limit := c.memory(); !(c.cores() > 0) || used < 0 || limit < 0 || limit == 0 && used > 0 {
			t.Errorf("%v cores and %d of %d bytes", c.cores(), used, limit)
		}
	})
}
