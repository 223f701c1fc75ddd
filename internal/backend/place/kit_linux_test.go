package place

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"sbx/internal/config"
	"sbx/internal/taint"
)

func TestPlantedGuestIsNotSent(t *testing.T) {
	dir := config.RealPath(t.TempDir())
	program, err := os.ReadFile("/proc/self/exe")
	for _, name := range []string{"sbx", "sbx-linux-" + runtime.GOARCH, "sbx-linux-other"} {
		if err != nil || os.WriteFile(filepath.Join(dir, name), program, 0o600) != nil {
			t.Fatal("cannot copy this program: ", err)
		}
	}
	self, history := filepath.Join(dir, "sbx"), taint.Open(config.Paths{State: t.TempDir()})
	for _, processor := range []string{runtime.GOARCH, "other"} {
		if got, err := chooseGuest(self, processor, history); got != self+"-linux-"+processor {
			t.Errorf("the control for %s: %q, %v", processor, got, err)
		}
	}
	history.Add(dir)
	if got, err := chooseGuest(self, runtime.GOARCH, history); got != self {
		t.Errorf("for this processor: %q, %v", got, err)
	}
	if got, err := chooseGuest(self, "other", history); err == nil {
		t.Errorf("for another processor: %q", got)
	}
}
