package sandbox

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"sbx/internal/fstree"
	"sbx/internal/git"
	"sbx/internal/secret"
	"sbx/launcher"
)

const gitConfigFile = launcher.ReservedDir + "/gitconfig"

// gitFiles are the contents of the user's git files inside.
type gitFiles struct{ config, ignore, attributes []byte }

// addGitConfig lets commits be made in the user's name, and with the content that
// they would have outside.
func (b *specBuilder) addGitConfig() error {
	id, err := b.gitIdentity()
	if err != nil {
		return err
	}
	id.Name, id.Email, id.Logins = cmp.Or(id.Name, "sbx"), cmp.Or(id.Email, "sbx@localhost"), b.secrets.logins
	if !b.request.Helper {
		b.addGitPreferences(&id)
	}
	id.WithholdCredentials(func(command string) bool { return b.secrets.occursIn(command) || secret.HoldsKey(command) })
	if programs := id.Programs(b.paths.Home); len(programs) > 0 && !slices.ContainsFunc(id.Files, b.existsAndTainted) {
		tools := newToolFinder(&b.mountPlan)
		for _, program := range programs {
			tools.addProgram(program, true)
		}
	}
	// Objects that went to the private home or to memory would be lost to the host.
	if r, err := fstree.Resolve(id.LFSStorage); filepath.IsAbs(id.LFSStorage) && (err != nil || !b.isWritable(r.Path)) {
		id.LFSStorage = launcher.ReservedDir + "/your lfs.storage needs --write"
	}
	var ignoreFile, attributesFile string
	b.gitFiles.ignore, ignoreFile = b.copyIn(id.IgnoreFile, "gitignore")
	b.gitFiles.attributes, attributesFile = b.copyIn(id.AttributesFile, "gitattributes")
	b.gitFiles.config = id.Config(ignoreFile, attributesFile)
	if b.isElsewhere() { // where a volume is root's
		b.gitFiles.config = append(b.gitFiles.config, "[safe]\n\tdirectory = *\n"...)
	}
	b.env.base["GIT_CONFIG_SYSTEM"] = gitConfigFile
	b.addContent(gitConfigFile, b.gitFiles.config)
	return nil
}

func (s *Setup) gitIdentity() (id git.Identity, err error) {
	if s.origin != nil {
		id, err = s.gitUser().CloneIdentity(s.origin.GitDir)
	} else {
		var modules []string
		for _, r := range s.gitLayout.Repositories {
			if r.GitDir != s.gitLayout.GitDir {
				modules = append(modules, r.GitDir)
			}
		}
		id, err = s.gitUser().Identity(s.gitLayout.GitDir, modules...)
	}
	if err != nil {
		return id, fmt.Errorf("cannot read your git settings: %w", err)
	}
	return id, nil
}

// existsAndTainted reports whether file exists, and a sandbox may have written it.
func (b *specBuilder) existsAndTainted(file string) bool {
	r, err := fstree.Resolve(file)
	return err != nil || r.Info != nil && b.history.Covering(r.Path) != ""
}

// copyIn shows a copy of file under name among sbx's own files, if it can be read.
func (b *specBuilder) copyIn(file, name string) (data []byte, path string) {
	data, err := b.readUnlessHidden(file)
	if err != nil {
		return nil, ""
	}
	path = launcher.ReservedDir + "/" + name
	b.addContent(path, data)
	return data, path
}
