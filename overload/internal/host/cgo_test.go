//go:build cgo && unix

package host

import (
	"os/exec"
	"testing"
)

func TestGoroutineAsleepInCIsNotRunning(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "run", "./testdata/sleeper").CombinedOutput()
	if err != nil || string(out) != "0" {
		t.Errorf("got %s, %v", out, err)
	}
}
