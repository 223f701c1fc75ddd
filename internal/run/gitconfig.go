package run

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/git"
	"sbx/launcher"
)

const gitConfigFile = launcher.OwnFolder + "/gitconfig"

// gitFiles are the contents of the user's git files inside.
type gitFiles struct{ config, ignore, attributes []byte }

// addIdentity lets commits be made in the user's name, and with the content that
// they would have outside.
func (g *guard) addIdentity(env *environment, secrets *keeper) error {
	id, err := g.identity()
	if err != nil {
		return fmt.Errorf("cannot read your git settings: %w", err)
	}
	id.Name, id.Email, id.Logins = cmp.Or(id.Name, "sbx"), cmp.Or(id.Email, "sbx@localhost"), secrets.logins
	swap := strings.NewReplacer(secrets.swaps...)
	id.WithholdCredentials(func(text string) bool { return swap.Replace(text) != text })
	if programs := id.Programs(g.git.Home); len(programs) > 0 && !slices.ContainsFunc(id.Files, g.planted) {
		tools := newToolbox(g.view)
		for _, program := range programs {
			tools.addProgram(program, true)
		}
	}
	// Objects that went to the private home or to memory would be lost to the host.
	if t, err := walk(id.LFSStorage); filepath.IsAbs(id.LFSStorage) && (err != nil || g.rootOf(t.path) == "") {
		id.LFSStorage = launcher.OwnFolder + "/your lfs.storage needs --write"
	}
	var ignoreFile, attributesFile string
	g.gitFiles.ignore, ignoreFile = g.copyIn(id.IgnoreFile, "gitignore")
	g.gitFiles.attributes, attributesFile = g.copyIn(id.AttributesFile, "gitattributes")
	g.gitFiles.config = id.Config(ignoreFile, attributesFile)
	env.base["GIT_CONFIG_SYSTEM"] = gitConfigFile
	g.addContent(gitConfigFile, g.gitFiles.config)
	return nil
}

func (g *guard) identity() (git.Identity, error) {
	if g.origin != nil {
		return g.git.CloneIdentity(g.origin.GitDir)
	}
	var modules []string
	for _, r := range g.layout.Repositories {
		if r.GitDir != g.layout.GitDir {
			modules = append(modules, r.GitDir)
		}
	}
	return g.git.Identity(g.layout.GitDir, modules...)
}

// planted reports whether file exists, and a sandbox may have written it.
func (v *view) planted(file string) bool {
	t, err := walk(file)
	return err != nil || t.info != nil && v.ledger.covering(t.path) != ""
}

// copyIn shows a copy of file under name among sbx's own files, if it can be read.
func (v *view) copyIn(file, name string) (data []byte, path string) {
	data, err := v.readUnlessHidden(file)
	if err != nil {
		return nil, ""
	}
	path = launcher.OwnFolder + "/" + name
	v.addContent(path, data)
	return data, path
}
