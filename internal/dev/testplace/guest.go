package testplace

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// GuestFile returns where the program sbx looks for its guest.
func GuestFile(sbx string) string {
	return filepath.Join(filepath.Dir(sbx), "sbx-linux-"+runtime.GOARCH)
}

// BuildGuest builds at path the guest that a release would give sbx.
func BuildGuest(sbx, path string) error {
	id, err := exec.Command("go", "tool", "buildid", sbx).Output()
	if err != nil {
		return fmt.Errorf("go tool buildid: %w", err)
	}
	cmd := exec.Command("go", "build", "-o", path, "-buildvcs=false", "-tags", "urfave_cli_no_docs",
		"-ldflags", "-s -w -buildid="+strings.TrimSpace(string(id)), "sbx/cmd/sbx-guest")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	return run(cmd)
}
