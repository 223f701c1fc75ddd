package sandbox

import (
	"bufio"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fstree"
	"sbx/internal/toolconfig"
	"sbx/launcher"
)

// systemDirs are in every sandbox.
var systemDirs = []string{"/usr", "/etc", "/opt", "/bin", "/sbin", "/nix/store", "/gnu/store"}

// A toolFinder adds the programs that the user can run to a mountPlan.
type toolFinder struct {
	*mountPlan
	shown []string
}

func newToolFinder(p *mountPlan) *toolFinder {
	return &toolFinder{mountPlan: p, shown: slices.Clone(systemDirs)}
}

// addTools shows the toolchains and the directories on PATH, and the command's own install.
func (p *mountPlan) addTools(hostEnv, env map[string]string, command string) {
	f := newToolFinder(p)
	for _, root := range toolconfig.Roots(p.home, hostEnv) {
		if f.show(root.Path) && root.Path != root.Inside {
			f.add(launcher.Mount{Kind: launcher.Link, Path: root.Inside, Source: root.Path})
		}
	}
	for _, name := range slices.Concat(toolconfig.RootVariables(), certificateVariables) {
		for _, path := range filepath.SplitList(env[name]) {
			f.show(path)
		}
	}
	path := filepath.SplitList(env["PATH"])
	for _, dir := range path {
		f.addPathDir(dir)
	}
	if strings.Contains(command, "/") {
		f.addProgram(p.absolute(command), true)
		return
	}
	for _, dir := range path {
		if filepath.IsAbs(dir) && f.addProgram(dir+"/"+command, true) {
			return
		}
	}
}

// show reports whether it added a mount.
func (f *toolFinder) show(path string) bool {
	if !filepath.IsAbs(path) {
		return false
	}
	r, ok := f.showIfSafe(path)
	if !ok || fstree.WithinAny(r.Path, f.shown) || f.isWritable(r.Path) {
		return false
	}
	f.shown = append(f.shown, r.Path)
	return true
}

// addPathDir adds a directory on PATH, and what its symlinks lead to.
func (f *toolFinder) addPathDir(dir string) {
	r, err := f.history.Resolve(dir)
	if !filepath.IsAbs(dir) || err != nil || !r.IsDir() || !f.safeToShow(r.Path) {
		return
	}
	// Programs are shown one by one, so that the directory takes installs in the private home.
	oneByOne := !f.realHome && toolconfig.IsInstallDir(strings.TrimPrefix(r.Path, f.home+"/"))
	switch {
	case oneByOne:
		f.addLinks(r)
	case f.show(dir):
		f.addPrefix(r.Path)
	case r.Path != "/usr/local/bin": // the one system directory with links into homes
		return
	}
	entries, _ := os.ReadDir(r.Path)
	for _, entry := range entries {
		if oneByOne || entry.Type() == os.ModeSymlink {
			f.addProgram(filepath.Join(r.Path, entry.Name()), false)
		}
	}
}

// addProgram adds the install of the program at path, and reports whether there
// is one. For a script, that may take in its interpreter.
func (f *toolFinder) addProgram(path string, interpreter bool) bool {
	r, err := f.history.Resolve(path)
	if err != nil || !r.IsProgram() {
		return false
	}
	// An npm package needs its dependencies beside it.
	if before, _, found := strings.Cut(r.Path, "/node_modules/"); found {
		f.show(before + "/node_modules")
	}
	if f.show(path) {
		f.addPrefix(filepath.Dir(r.Path))
	}
	if interpreter && f.history.Covering(r.Path) == "" {
		if program := interpreterOf(r.Path); filepath.IsAbs(program) {
			f.addProgram(program, false)
		}
	}
	return true
}

func (f *toolFinder) addPrefix(bin string) {
	prefix := filepath.Dir(bin)
	if filepath.Base(bin) != "bin" || !f.safeToShow(prefix) {
		return
	}
	for _, known := range toolconfig.Prefixes {
		if hasAny(prefix, known.Marker) {
			for _, part := range strings.Fields("bin " + known.Parts) {
				f.show(filepath.Join(prefix, part))
			}
		}
	}
}

func escapeGlob(path string) string {
	return strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace(path)
}

func interpreterOf(script string) string {
	f, err := os.Open(script)
	if err != nil {
		return ""
	}
	defer f.Close()
	line, _, _ := bufio.NewReaderSize(f, 256).ReadLine()
	if rest, ok := strings.CutPrefix(string(line), "#!"); ok && strings.TrimSpace(rest) != "" {
		return strings.Fields(rest)[0]
	}
	return ""
}
