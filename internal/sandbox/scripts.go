package sandbox

import (
	"bytes"
	"cmp"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/config"
	"sbx/internal/fstree"
	"sbx/internal/text/lazy"
	"sbx/launcher"
)

var (
	sourceTypes = strings.Fields(".sh .bash .zsh .fish .py .js .mjs .cjs .ts .mts .rb .pl .pm .php .lua .jq .awk .jar")
	dataTypes   = strings.Fields(".json .yaml .yml .toml .txt .conf .cfg .ini .csv .list")

	// manifests mark the top of a tool's project, and installParts are what it needs from there.
	manifests    = []string{"package.json", "pyproject.toml"}
	installParts = strings.Fields("package.json pyproject.toml uv.lock README.md .python-version node_modules src lib dist build")
	virtualEnvs  = []string{".venv", "venv"}

	commentLine = lazy.Regexp(`(?m)^\s*(?:#|//).*$`)
	pathLike    = lazy.Regexp(`(?:~|\$HOME"?|\$\{HOME\}"?)?[\w./@+-]+`)
)

// isScript reports whether r is code: a source file, or a program that the kernel can start.
func isScript(r fstree.Resolved) bool {
	if r.Info == nil || !r.Info.Mode().IsRegular() {
		return false
	}
	if slices.Contains(sourceTypes, filepath.Ext(r.Path)) {
		return true
	}
	f, err := os.Open(r.Path)
	if err != nil {
		return false
	}
	defer f.Close()
	start, _ := io.ReadAll(io.LimitReader(f, 4))
	return bytes.HasPrefix(start, []byte("#!")) || string(start) == "\x7fELF"
}

// maxScriptSize bounds the text that is searched at each start.
const maxScriptSize = 1 << 20

// isLargeText reports whether r is a script or a document that is too large to search.
func isLargeText(r fstree.Resolved) bool {
	extension := filepath.Ext(r.Path)
	return r.Info.Mode().IsRegular() && r.Info.Size() > maxScriptSize && extension != ".jar" &&
		(slices.Contains(sourceTypes, extension) || slices.Contains(documentTypes, extension) || interpreterOf(r.Path) != "")
}

// textOf returns "" for a file that is too large to be written by hand, or is not text.
func (f *referenceFinder) textOf(r fstree.Resolved) string {
	if !r.Info.Mode().IsRegular() || r.Info.Size() > maxScriptSize {
		return ""
	}
	data, _ := f.history.Read(r.Path) // the command cannot read it either
	if bytes.Contains(data, []byte{0}) {
		return ""
	}
	return string(data)
}

// addScript shows a script, its interpreter, its install and the scripts that it
// names. Unless a trusted file led to it, it has to be visible already.
func (f *referenceFinder) addScript(path string, trusted bool) error {
	r, _ := fstree.Resolve(path)
	if r.Info == nil {
		return nil
	}
	if !f.isVisible(r.Path) {
		if err := f.checkShowable(path, r, trusted); err != nil {
			return err
		}
	}
	f.expose(path, r)
	if f.followed[r.Path] || fstree.WithinAny(r.Path, systemDirs) && !fstree.Within(r.Path, "/usr/local/bin") {
		return nil
	}
	f.followed[r.Path] = true
	_, planted := f.history.Resolve(path)
	if trusted = trusted && planted == nil && !f.history.Tainted(r.Path); trusted {
		f.addInterpreter(path)
		if interpreter := interpreterOf(r.Path); filepath.IsAbs(interpreter) {
			f.addInterpreter(interpreter)
		}
		for dir, up := filepath.Dir(r.Path), 0; up < 3 && !f.addInstall(dir); up++ {
			dir = filepath.Dir(dir)
		}
	}
	code := commentLine().ReplaceAllString(f.textOf(r), "")
	var errs []error
	for _, dir := range slices.Compact([]string{filepath.Dir(r.Path), filepath.Dir(path)}) {
		errs = append(errs, f.addNamedFiles(code, dir, filepath.Ext(r.Path), trusted))
	}
	return cmp.Or(errs...)
}

// addData is for a file that a script reads. That may be a key, so it has to be visible already.
func (f *referenceFinder) addData(path string, r fstree.Resolved) error {
	switch {
	case f.isHidden(r.Path), slices.ContainsFunc(f.mounts, func(m launcher.Mount) bool { return m.Kind == launcher.Content && m.Path == path }):
	case f.isVisible(r.Path):
		f.expose(path, r)
	default:
		return &leftOutError{r.Path, "is data, and may hold a credential"}
	}
	return nil
}

// addNamedFiles shows the scripts that the text of one in dir seems to load.
func (f *referenceFinder) addNamedFiles(text, dir, extension string, trusted bool) error {
	words := pathLike().FindAllString(text, -1)
	slices.Sort(words)
	var errs []error
	for _, word := range slices.Compact(words) {
		beside := filepath.Join(dir, word) // also for "$(dirname "$0")/lib.sh"
		paths := []string{beside}
		switch start, rest, _ := strings.Cut(word, "/"); {
		case start == "~" || strings.HasPrefix(start, "$"):
			paths = []string{filepath.Join(f.paths.Home, rest)}
		case start == "":
			paths = append(paths, filepath.Clean(word))
		case extension == ".py":
			module := filepath.Join(dir, strings.ReplaceAll(word, ".", "/"))
			paths = append(paths, module+".py")
			if hasAny(module, "__init__.py") {
				paths = append(paths, glob(module, "*.py")...)
			}
		case strings.HasPrefix(start, "."):
			paths = append(paths, beside+extension, beside+"/index"+extension)
		case rest != "": // as in "$dir/lib.sh"
			paths = append(paths, filepath.Join(dir, rest))
		}
		for _, path := range paths {
			switch r, _ := fstree.Resolve(path); {
			case isScript(r):
				errs = append(errs, f.addScript(path, trusted))
			case r.Info != nil && filepath.Dir(path) == dir && slices.Contains(dataTypes, filepath.Ext(path)):
				errs = append(errs, f.addData(path, r))
			}
		}
	}
	return cmp.Or(errs...)
}

// addInterpreter shows the install of a program, which may be a virtual environment's Python.
func (f *referenceFinder) addInterpreter(path string) {
	if r, err := f.history.Resolve(path); err == nil && f.history.Covering(r.Path) == "" {
		f.showIfSafe(path)
		f.addPrefix(filepath.Dir(r.Path))
		if hasAny(filepath.Dir(filepath.Dir(path)), "pyvenv.cfg") {
			f.addPrefix(filepath.Dir(path))
		}
	}
}

// addInstall shows the code and dependencies of the project at dir, and reports whether there is one.
func (f *referenceFinder) addInstall(dir string) bool {
	r, err := f.history.Resolve(dir)
	if err != nil || !hasAny(dir, manifests...) || !f.safeToShow(r.Path) || f.history.Covering(r.Path) != "" {
		return false
	}
	for _, part := range glob(dir, installParts...) {
		if f.show(part) && filepath.Base(part) != "node_modules" {
			f.hideKeysIn(config.RealPath(part))
		}
	}
	for _, name := range virtualEnvs {
		if python := filepath.Join(dir, name, "bin", "python"); hasAny(dir, name+"/pyvenv.cfg") {
			f.addInterpreter(python)
		}
	}
	return true
}
