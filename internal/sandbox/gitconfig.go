package sandbox

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"sbx/internal/agent"
	"sbx/internal/fstree"
	"sbx/internal/git"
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
	id.WithholdCredentials(func(command string) bool { return b.secrets.occursIn(command) || agent.HoldsKey(command) })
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
	b.env.base["GIT_CONFIG_SYSTEM"] = gitConfigFile
	b.addContent(gitConfigFile, b.gitFiles.config)
	return nil
}

// addGitPreferences passes what changes only how git behaves. sbx's own scripts do without.
func (b *specBuilder) addGitPreferences(id *git.Identity) {
	if top := b.gitLayout.Enclosing; top != "" && !b.isWritable(top) {
		b.differencef("the rest of the repository %s stays outside, so git will not work; to show all of it, add --dir %[1]s", top)
	}
	id.PassPreferences(b.env.value("SSH_AUTH_SOCK") != "")
	trusted := !slices.ContainsFunc(id.Files, b.existsAndTainted)
	f := b.newReferenceFinder()
	if filepath.IsAbs(id.HooksDir) {
		for _, hook := range glob(id.HooksDir, "*") {
			if r, _ := fstree.Resolve(hook); r.IsProgram() && filepath.Ext(hook) == "" {
				_ = b.report("git's "+filepath.Base(hook)+" hook", false, f.addScript(hook, trusted)) // only a guard is an error
			}
		}
	}
	if id.Signing.On {
		b.addSigning(f, id.Signing, trusted)
	}
}

// addSigning lets git sign with the ssh agent if that is passed, and otherwise commit without.
func (b *specBuilder) addSigning(f *referenceFinder, s git.Signing, trusted bool) {
	settings := s.Settings
	key := strings.TrimPrefix(s.Key, "key::")
	if filepath.IsAbs(key) && trusted {
		public, _ := b.readUnlessHidden(strings.TrimSuffix(key, ".pub") + ".pub")
		key = string(public)
	}
	keys, _ := fstree.Resolve(cmp.Or(b.env.value("GNUPGHOME"), b.home+"/.gnupg"))
	if s.WithSSH {
		keys, _ = fstree.Resolve(b.absolute(strings.TrimSuffix(s.Key, ".pub")))
	}
	switch fields := strings.Fields(key); {
	case s.WithSSH && b.env.value("SSH_AUTH_SOCK") != "" && len(fields) > 1 && !strings.HasPrefix(key, "-"):
		settings = append(settings, "user.signingkey=key::"+fields[0]+" "+fields[1], "gpg.ssh.program=ssh-keygen")
	case keys.Info != nil && keys.IsDir() != s.WithSSH && f.isVisible(keys.Path): // the user showed the key
	default:
		settings = []string{"commit.gpgsign=false", "tag.gpgsign=false", "tag.forcesignannotated=false", "push.gpgsign=false"}
		b.differencef(`commits are not signed, since your key stays outside; to sign with an ssh key, add --write "$SSH_AUTH_SOCK"`)
	}
	// Only variables override the repository's own config.
	count, _ := strconv.Atoi(b.env.value("GIT_CONFIG_COUNT"))
	for _, setting := range settings {
		n := strconv.Itoa(count)
		b.env.given["GIT_CONFIG_KEY_"+n], b.env.given["GIT_CONFIG_VALUE_"+n], _ = strings.Cut(setting, "=")
		count++
	}
	b.env.given["GIT_CONFIG_COUNT"] = strconv.Itoa(count)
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
	return err != nil || r.Info != nil && b.history.covering(r.Path) != ""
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
