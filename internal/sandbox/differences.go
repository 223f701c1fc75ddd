package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/config"
	"sbx/internal/taint"
)

// differencef notes a lasting way in which the command works otherwise than outside.
func (a *Access) differencef(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(a.differences, text) {
		a.differences = append(slices.Clip(a.differences), text) // a copy of a may share the array
	}
}

// ReportNew gives a notice for each of a Spec's differences that the project has
// not had before, so that cron does not mail the same one every night.
func (s *Setup) ReportNew(differences []string) {
	dir := filepath.Join(s.stateDir, "reported")
	for _, text := range differences {
		file := filepath.Join(dir, taint.Digest(s.ProjectName()+"\n"+text))
		if _, err := os.Stat(file); err != nil {
			s.request.Notice(text)
			// Without the record, the notice only comes again.
			_ = os.MkdirAll(dir, 0o700)
			_ = os.WriteFile(file, []byte(s.ProjectName()+"\n"+text+"\n"), 0o600)
		}
	}
}

// ForgetReported removes the records of the projects that are gone.
func ForgetReported(paths config.Paths, isGone func(project string) bool) {
	for _, file := range glob(filepath.Join(paths.State, "reported"), "*") {
		text, _ := os.ReadFile(file)
		if project, _, _ := strings.Cut(string(text), "\n"); isGone(project) {
			_ = os.Remove(file) // the next cleaning tries again
		}
	}
}
