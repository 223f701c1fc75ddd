package git

import (
	"slices"
	"strings"

	"sbx/internal/text/lazy"
	"sbx/internal/text/shell"
)

// passedKeys are the user's settings that apply in a sandbox too: those that
// decide what a commit or a checkout holds. A star stands for any subsection.
var passedKeys = strings.Fields(`
	author.name author.email committer.name committer.email init.defaultbranch init.defaultobjectformat
	core.autocrlf core.eol core.safecrlf core.checkroundtripencoding core.symlinks core.ignorecase
	core.whitespace apply.whitespace apply.ignorewhitespace am.keepcr am.threeway
	commit.cleanup core.commentchar core.commentstring i18n.commitencoding
	merge.ff merge.log merge.default merge.renormalize merge.conflictstyle merge.*.name merge.*.driver merge.*.recursive
	pull.ff pull.rebase rebase.autosquash rebase.autostash rebase.updaterefs rebase.rebasemerges submodule.recurse
	filter.*.clean filter.*.smudge filter.*.process filter.*.required
	lfs.fetchinclude lfs.fetchexclude lfs.skipdownloaderrors lfs.setlockablereadonly lfs.lockignoredfiles
	lfs.locksverify lfs.*.locksverify lfs.allowincompletepush lfs.*.clean lfs.*.smudge lfs.*.priority`)

func passes(key string) bool {
	section, subsection, name := splitKey(key)
	if subsection != "" {
		key = section + ".*." + name
	}
	return slices.Contains(passedKeys, key) && !strings.Contains(subsection, "@") // a URL with a login
}

// isCommand reports whether a setting that passes is one for git to run.
func (s setting) isCommand() bool {
	section, _, name := splitKey(s.key)
	return section == "alias" || slices.Contains([]string{"clean", "smudge", "process", "driver"}, name)
}

// requireFilters returns the settings that make git fail when a filter does.
// By default git goes on with the unfiltered content, and a filter that works
// outside may lack its program or its key in a sandbox.
func requireFilters(settings []setting) (required []setting) {
	var filters []string
	for _, s := range settings {
		if section, name, _ := splitKey(s.key); section == "filter" && s.isCommand() && !slices.Contains(filters, name) {
			filters = append(filters, name)
		}
	}
	for _, name := range filters {
		key := "filter." + name + "."
		switchedOff := slices.ContainsFunc(settings, func(s setting) bool {
			return strings.HasPrefix(s.key, key) && last(settings, s.key) == ""
		})
		if switchedOff {
			continue
		}
		required = append(required, setting{key + "required", "true"})
		for _, direction := range []string{"clean", "smudge"} { // a required filter needs both
			if last(settings, key+direction) == "" {
				required = append(required, setting{key + direction, "cat"})
			}
		}
	}
	return required
}

// inlineCredential matches the usual ways to put a credential on a command line.
var inlineCredential = lazy.Regexp(`(?i)(^|[\s;&|!"'({])(\w*(token|secret|pass|password|passphrase|key)=[^\s$]` +
	`|--?[\w-]*(token|secret|password|passphrase|api-?key)[= ]+[^\s$-]|pass:\S)|\bopenssl\b.* -k |://[^/\s]+@|authorization:|\s(-u|--user)[= ]*[^\s:$]+:[^\s$]|\bsshpass -p`)

// HoldsCredential reports whether a command line seems to spell out a credential.
func HoldsCredential(command string) bool { return inlineCredential().MatchString(command) }

// WithholdCredentials makes each command that spells out a credential fail.
// isSecret reports whether text holds one of the run's secrets.
func (id *Identity) WithholdCredentials(isSecret func(text string) bool) {
	for i, s := range id.others {
		if s.isCommand() && (isSecret(s.value) || HoldsCredential(s.value)) {
			id.others[i].value = "echo 'sbx: this command in your git config holds a credential, so it does not run in a sandbox' >&2; false"
			if strings.HasPrefix(s.key, "alias.") {
				id.others[i].value = "!" + id.others[i].value
			}
		}
	}
}

// Programs returns the programs that the user's filters, merge drivers and aliases name
// by an absolute path.
func (id Identity) Programs(home string) (paths []string) {
	expand := strings.NewReplacer("$HOME", home, "${HOME}", home, "~/", home+"/")
	for _, s := range id.others {
		if !s.isCommand() || !strings.Contains(s.value, "/") {
			continue
		}
		for _, words := range shell.Commands(strings.TrimPrefix(s.value, "!")) {
			if path := expand.Replace(words[0]); strings.HasPrefix(path, "/") {
				paths = append(paths, path)
			}
		}
	}
	return paths
}
