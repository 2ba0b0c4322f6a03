package host

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
)

const groupEnv = "OTELSEARCH_TEST_CGROUP"

// The test makes a group below its own, and runs itself again in there.
func TestRealCgroupGivesItsLimitAndLeavesOutItsCaches(t *testing.T) {
	const limit = 256 << 20
	if group := os.Getenv(groupEnv); group != "" {
		if err := os.WriteFile(filepath.Join(group, "cgroup.procs"), []byte(strconv.Itoa(os.Getpid())), 0); err != nil {
			t.Skip("cannot join the group:", err)
		}
		own := findCgroup(os.DirFS("/"))
		before, _ := own.memory()
		// The kernel remembers each name that was not found, in about 200 bytes of slab.
		dir := t.TempDir()
		for i := range 100_000 {
			_, _ = os.Stat(filepath.Join(dir, strconv.Itoa(i)))
		}
		if after, _ := own.memory(); after-before > 14<<20 {
			t.Errorf("a cache of file names took the usage from %d to %d", before, after)
		}
		if got := NewMeter().Read().Memory.Limit; got != limit {
			t.Errorf("the limit is %d, want %d", got, limit)
		}
		return
	}

	dirs := findCgroup(os.DirFS("/")).memoryDirs
	if len(dirs) == 0 {
		t.Skip("no cgroup controls memory")
	}
	group := filepath.Join("/", dirs[0], fmt.Sprint("otelsearch-test-", os.Getpid()))
	if err := os.Mkdir(group, 0o755); err != nil {
		t.Skip("cannot make a cgroup:", err)
	}
	defer os.Remove(group)
	file := filepath.Join(group, "memory.high")
	if _, err := os.Stat(file); err != nil {
		file = filepath.Join(group, "memory.limit_in_bytes")
	}
	if err := os.WriteFile(file, []byte(strconv.Itoa(limit)), 0); err != nil {
		t.Skip("cannot limit the group's memory:", err)
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v")
	child.Env = append(os.Environ(), groupEnv+"="+group, "GOGC=20")
	out, err := child.CombinedOutput()
	if t.Logf("in the group:\n%s", out); err != nil {
		t.Error(err)
	}
}
