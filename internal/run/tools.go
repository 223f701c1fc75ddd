package run

import (
	"bufio"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/launcher"
)

// toolchainRoots are where version managers keep what they install, below the
// home. None holds credentials: that is why .cargo and .local are not here.
var toolchainRoots = []string{
	".nvm", ".volta", ".fnm", ".local/share/fnm", ".nodenv", ".bun/install/global",
	".pyenv", ".local/share/uv/python", ".local/share/uv/tools", ".local/share/pipx/venvs", ".local/pipx/venvs",
	".rustup", ".rbenv", ".goenv", ".sdkman/candidates", ".asdf", ".tool-versions", ".local/share/mise/installs",
}

// toolchainVariables name such roots elsewhere.
var toolchainVariables = []string{"NVM_DIR", "PYENV_ROOT", "RUSTUP_HOME", "RBENV_ROOT", "ASDF_DATA_DIR", "GOROOT", "JAVA_HOME"}

// installFolders receive user installs. Their programs are shown one by one, so
// that the folders stay writable in the private home.
var installFolders = []string{".local/bin", ".cargo/bin", "go/bin"}

// prefixes recognise the folder above a "bin" as an installed toolchain, and
// say which parts of it the programs need.
var prefixes = []struct{ marker, parts string }{
	{"lib/node_modules", "lib include"},
	{"pyvenv.cfg", "lib lib64 include pyvenv.cfg"},
	{"conda-meta", "lib lib64 libexec include share ssl conda-meta"},
	{"lib/python3*", "lib lib64 include"},
	{"lib/rustlib", "lib libexec"},
	{"lib/ruby", "lib include"},
	{"pkg/tool", "pkg src lib go.env VERSION"},
	{"lib/modules", "lib conf include jmods release"},
	{"Cellar", "Cellar opt lib libexec include share etc"},
}

// A toolbox adds the programs that the user can run to a view.
type toolbox struct {
	*view
	shown []string
}

func newToolbox(v *view) *toolbox {
	return &toolbox{view: v, shown: []string{"/usr", "/etc", "/opt", "/bin", "/sbin", "/nix/store", "/gnu/store"}}
}

func (v *view) addTools(env map[string]string, command string) {
	b := newToolbox(v)
	for _, root := range toolchainRoots {
		b.show(filepath.Join(v.home, root))
	}
	for _, name := range slices.Concat(toolchainVariables, certificateVariables) {
		for _, path := range filepath.SplitList(env[name]) {
			b.show(path)
		}
	}
	path := filepath.SplitList(env["PATH"])
	for _, dir := range path {
		b.addFolder(dir)
	}
	if strings.Contains(command, "/") {
		b.addProgram(v.absolute(command), true)
		return
	}
	for _, dir := range path {
		if filepath.IsAbs(dir) && b.addProgram(dir+"/"+command, true) {
			return
		}
	}
}

// show offers path, and reports whether that added a mount.
func (b *toolbox) show(path string) bool {
	if !filepath.IsAbs(path) {
		return false
	}
	t, ok := b.offer(path)
	if !ok || withinAny(t.path, b.shown) || b.rootOf(t.path) != "" {
		return false
	}
	b.shown = append(b.shown, t.path)
	return true
}

// addFolder adds a folder on PATH, and what its symlinks lead to.
func (b *toolbox) addFolder(dir string) {
	t, err := b.ledger.follow(dir)
	if !filepath.IsAbs(dir) || err != nil || !t.isDir() || !b.showable(t.path) {
		return
	}
	oneByOne := b.private != "" && slices.Contains(installFolders, strings.TrimPrefix(t.path, b.home+"/"))
	switch {
	case oneByOne:
		b.addLinks(t)
	case b.show(dir):
		b.addPrefix(t.path)
	case t.path != "/usr/local/bin": // the one system folder with links into homes
		return
	}
	entries, _ := os.ReadDir(t.path)
	for _, entry := range entries {
		if oneByOne || entry.Type() == os.ModeSymlink {
			b.addProgram(filepath.Join(t.path, entry.Name()), false)
		}
	}
}

// addProgram adds the install of the program at path, and reports whether there
// is one. For a script, that may take in its interpreter.
func (b *toolbox) addProgram(path string, interpreter bool) bool {
	t, err := b.ledger.follow(path)
	if err != nil || !t.isProgram() {
		return false
	}
	// An npm package needs its dependencies beside it.
	if before, _, found := strings.Cut(t.path, "/node_modules/"); found {
		b.show(before + "/node_modules")
	}
	if b.show(path) {
		b.addPrefix(filepath.Dir(t.path))
	}
	if interpreter && b.ledger.covering(t.path) == "" {
		if program := interpreterOf(t.path); filepath.IsAbs(program) {
			b.addProgram(program, false)
		}
	}
	return true
}

func (b *toolbox) addPrefix(bin string) {
	prefix := filepath.Dir(bin)
	if filepath.Base(bin) != "bin" || !b.showable(prefix) {
		return
	}
	for _, known := range prefixes {
		if found, _ := filepath.Glob(escapeGlob(prefix) + "/" + known.marker); len(found) > 0 {
			for _, part := range strings.Fields("bin " + known.parts) {
				b.show(filepath.Join(prefix, part))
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

// protectSelf keeps the command from replacing the sbx that the host will run next.
func (v *view) protectSelf() {
	if self, err := os.Executable(); err == nil && !withinAny(self, v.lifted) {
		v.mounts = append(v.mounts, launcher.Mount{Kind: launcher.Protected, Path: self})
	}
}
