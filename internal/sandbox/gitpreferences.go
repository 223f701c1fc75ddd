package sandbox

import (
	"cmp"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"sbx/internal/fstree"
	"sbx/internal/git"
)

// addGitPreferences passes what changes only how git behaves. sbx's own scripts do without.
func (b *specBuilder) addGitPreferences(id *git.Identity) {
	if top := b.gitLayout.Enclosing; top != "" && !b.isWritable(top) {
		b.differencef("the rest of the repository %s stays outside, so git will not work; to show all of it, add --dir %[1]s", top)
	}
	withLogin, toSSH := id.PassPreferences(b.env.value("SSH_AUTH_SOCK") != "")
	if withLogin {
		b.differencef("git goes without your insteadOf that holds a login; give its token to --secret NAME=HOST, and git offers that")
	}
	if toSSH {
		b.differencef(`git goes without your insteadOf that leads to ssh; with an ssh agent running, add --write "$SSH_AUTH_SOCK"`)
	}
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
		b.differencef(`commits are not signed, since your key stays outside; to sign with the key in your ssh agent, add --write "$SSH_AUTH_SOCK"`)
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
