package sandbox

import (
	"cmp"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fstree"
	"sbx/internal/secret"
	"sbx/internal/taint"
	"sbx/launcher"
	"sbx/proxy"
)

// A View is what a command would find in its sandbox. Its paths are sorted.
type View struct {
	Project  string
	Writable []string // beside the project
	Readable []string // beyond the system's directories
	Copies   []string // of the user's settings, without their credentials
	Hidden   []string
	Devices  []string

	Secrets  []proxy.Secret
	Withheld []string // the names of the host's variables that stay outside
	KeyFiles []string // readable files of the project that look like keys, relative to it

	Differences []string
	RealHome    bool
}

// View changes neither the host nor s.
func (s *Setup) View() (View, error) {
	b, err := s.newSpecBuilder()
	if err != nil {
		return View{}, err
	}
	v := View{Project: b.project, Secrets: b.Secrets(), Differences: b.differences, RealHome: b.realHome, KeyFiles: b.findKeyFiles()}
	lists := map[launcher.MountKind]*[]string{
		launcher.Writable: &v.Writable, launcher.ReadOnly: &v.Readable, launcher.Content: &v.Copies, launcher.Hidden: &v.Hidden, launcher.Device: &v.Devices,
	}
	for _, m := range b.mounts {
		path := cmp.Or(m.Source, m.Path)
		isUsual := path == b.project || b.isOwn(path) || fstree.Within(path, launcher.ReservedDir) || m.Kind == launcher.ReadOnly && fstree.WithinAny(path, systemDirs)
		if list := lists[m.Kind]; list != nil && !isUsual {
			*list = append(*list, path)
		}
	}
	for _, list := range lists {
		*list = outermost(*list)
	}
	for _, name := range slices.Sorted(maps.Keys(b.hostEnv)) {
		if b.env.value(name) == "" && b.hostEnv[name] != "" && !isSessionVariable(name) {
			v.Withheld = append(v.Withheld, name)
		}
	}
	return v, nil
}

// outermost sorts paths, and drops those that lie in another.
func outermost(paths []string) (kept []string) {
	slices.Sort(paths)
	for _, path := range paths {
		if !fstree.WithinAny(path, kept) {
			kept = append(kept, path)
		}
	}
	return kept
}

// isSessionVariable reports whether a variable belongs to a shell or a desktop, so that nobody would miss it.
func isSessionVariable(name string) bool {
	return strings.HasSuffix(strings.ToLower(name), "_proxy") || slices.ContainsFunc(strings.Fields(
		"_ OLDPWD SHLVL LS_COLORS LESS PS1 HIST MAIL TMP TMUX XDG_ DBUS_ SSH_ SBX_ GNOME_ KDE_ GTK_ QT_ VTE_ WINDOWID DESKTOP_ SESSION_ SYSTEMD_ MOTD_"),
		func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// findKeyFiles goes by names, and by the content of the kinds of file that only may have a key.
func (b *specBuilder) findKeyFiles() (names []string) {
	const maxEntries = 200_000
	root, err := os.OpenRoot(b.project)
	if err != nil {
		return nil
	}
	defer root.Close()
	seen := 0
	_ = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		switch seen++; {
		case seen > maxEntries:
			return fs.SkipAll
		case err != nil || name == ".": // the command cannot read it either
		case entry.IsDir() && (entry.Name() == ".git" || b.isHidden(filepath.Join(b.project, name)) || fstree.Rebuildable(root.FS(), name, entry)):
			return fs.SkipDir
		case entry.Type().IsRegular() && !b.isHidden(filepath.Join(b.project, name)) && looksLikeKey(root, name):
			names = append(names, name)
		}
		return nil //nolint:nilerr // see above
	})
	return names
}

func looksLikeKey(root *os.Root, name string) bool {
	base, extension := filepath.Base(name), filepath.Ext(name)
	onlyMay := slices.Contains([]string{".pem", ".npmrc", ".envrc", ".tfvars", ".tfstate"}, extension) || base == ".mcp.json"
	if slices.Contains([]string{".example", ".sample", ".template", ".dist", ".git"}, extension) || !onlyMay && !isKeyFile(base) {
		return false
	}
	text, _ := taint.ReadIn(root, name)
	return len(text) > 0 && (!onlyMay || secret.HoldsKey(string(text)) || extension == ".npmrc" && secret.InCommand(string(text)))
}
