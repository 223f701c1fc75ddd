package sandbox

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/agent"
	"sbx/internal/fstree"
	"sbx/internal/toolconfig"
)

// addVariableReferences shows the programs, toolchains and libraries that the passed
// variables name. Any other path may be a key's, so it is only reported.
func (b *specBuilder) addVariableReferences() {
	if b.isElsewhere() {
		return // they name the place's
	}
	f := b.newReferenceFinder()
	handled := slices.Concat([]string{"PATH", "HOME", "PWD"}, certificateVariables, toolconfig.RootVariables())
	for _, name := range slices.Sorted(maps.Keys(b.env.trusted)) {
		value := b.env.trusted[name]
		if _, isSetting := b.toolSettings.Env[name]; isSetting || slices.Contains(handled, name) || value != b.env.value(name) {
			continue
		}
		if slices.Contains([]string{"EDITOR", "VISUAL", "PAGER"}, name) {
			value, _, _ = strings.Cut(value, " ")
		}
		for _, path := range filepath.SplitList(value) {
			if r, ok := f.needed(path); ok {
				b.reportLeftOut(name, f.addCode(path, r, toolconfig.LibraryVariables[name]))
			}
		}
	}
}

// needed resolves a path that exists, and that the sandbox has nothing of its own for.
func (f *referenceFinder) needed(path string) (r fstree.Resolved, ok bool) {
	if !filepath.IsAbs(path) {
		return r, false
	}
	r, _ = fstree.Resolve(path)
	if r.Info == nil || f.isHidden(r.Path) || f.isOwn(r.Path) || fstree.Within(f.home, r.Path) || fstree.Within(f.project, r.Path) ||
		slices.Contains([]string{"/tmp", "/var/tmp", "/run"}, r.Path) || fstree.WithinAny(r.Path, []string{"/dev", "/proc"}) {
		return r, false
	}
	if f.isVisible(r.Path) {
		if _, err := f.history.Resolve(path); err == nil {
			f.addLinks(r)
		}
		return r, false
	}
	return r, true
}

// addReference shows the code or the document that a setting names.
func (f *referenceFinder) addReference(path string) error {
	r, ok := f.needed(path)
	switch {
	case !ok:
		return nil
	case !r.IsDir() && slices.Contains(documentTypes, filepath.Ext(r.Path)):
		return f.addAttachment(agent.Attachment{Path: path, Inside: path, Trusted: true})
	}
	return f.addCode(path, r, nil)
}

// addCode shows a program, a toolchain, or a directory with a file that matches one of libraries.
func (f *referenceFinder) addCode(path string, r fstree.Resolved, libraries []string) error {
	if isScript(r) {
		return f.addScript(path, true)
	}
	if err := f.checkShowable(path, r, true); err != nil {
		return err
	}
	switch {
	case hasAny(r.Path, "bin") && slices.ContainsFunc(toolconfig.Prefixes, func(p toolconfig.Prefix) bool { return hasAny(r.Path, p.Marker) }):
		f.addPathDir(filepath.Join(path, "bin"))
	case r.IsDir() && hasAny(r.Path, libraries...):
		f.expose(path, r)
		f.hideKeysIn(r.Path)
	default:
		return &leftOutError{r.Path, "is not code, and may hold a credential"}
	}
	return nil
}
