package doctor

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/fsnotify/fsnotify"

	"sbx/internal/text/printable"
)

// checkSystem names the platform. A kernel that looks too old is only a warning:
// vendors add calls to old kernels, so only starting a sandbox can tell.
func (h host) checkSystem() Check {
	const name = "system"
	if runtime.GOOS != "linux" {
		return Check{name, Failed, "the sandbox needs Linux, and this is " + runtime.GOOS, "Run sbx in a Linux virtual machine."}
	}
	detail := fmt.Sprintf("Linux %s on %s", h.release(), runtime.GOARCH)
	if version := h.wsl(); version != 0 {
		detail += fmt.Sprintf(", WSL %d", version)
	}
	if c := h.container(); c != "" {
		detail += ", in " + string(c)
	}
	if fix := h.kernelFix(); fix != "" {
		return Check{name, Warning, detail, fix}
	}
	return pass(name, detail)
}

func checkInotify() Check {
	const name = "inotify"
	watcher, err := fsnotify.NewWatcher()
	if err == nil {
		err = errors.Join(watcher.Add("/"), watcher.Close())
	}
	if err != nil {
		return Check{name, Warning, "lists and protected paths are polled, since files cannot be watched: " + err.Error(),
			"End some programs that watch files, or raise the limits:\n" +
				"  sudo sysctl fs.inotify.max_user_instances=1024 fs.inotify.max_user_watches=1048576"}
	}
	return pass(name, "changes to lists and protected paths are noticed at once")
}

// checkPath says which program the name sbx starts. It only looks at the file,
// which could be anything.
func (h host) checkPath() Check {
	const name = "PATH"
	found, err := exec.LookPath("sbx")
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return pass(name, "no sbx is on PATH; this one is "+h.self)
	}
	theirs, theirErr := os.Stat(found)
	ours, ourErr := os.Stat(h.self)
	if theirErr == nil && ourErr == nil && os.SameFile(theirs, ours) {
		return pass(name, "sbx is this program, at "+found)
	}
	const cause = "It may be another copy, or Docker Sandboxes, which has the same name. "
	fix := cause + "Call this one by its own name or path."
	if filepath.Base(h.self) == "sbx" {
		fix = cause + "Rename this one, or put it first:\n  export PATH=" + printable.Word(filepath.Dir(h.self)) + `:"$PATH"`
	}
	return Check{name, Warning, "the command sbx is " + found + ", not " + h.self, fix}
}
