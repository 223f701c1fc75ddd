package git

import (
	"crypto"
	"fmt"
	"slices"
	"strings"
)

// inertKeys are what init, clone and an identity write. A * stands for a subsection.
var inertKeys = strings.Fields(`core.repositoryformatversion core.filemode core.bare core.logallrefupdates core.ignorecase
	core.symlinks core.precomposeunicode core.autocrlf core.eol core.sparsecheckout core.sparsecheckoutcone
	extensions.objectformat extensions.refstorage extensions.worktreeconfig extensions.relativeworktrees index.sparse
	lfs.repositoryformatversion lfs.*.access user.name user.email init.defaultbranch pull.rebase pull.ff push.default
	commit.gpgsign tag.gpgsign gc.auto remote.*.fetch remote.*.mirror remote.*.tagopt remote.*.promisor remote.*.partialclonefilter
	branch.*.merge branch.*.rebase submodule.active submodule.*.active`)

// ConfigIsInert reports whether the config of gitDir names no program and no other
// file, but for a work tree that isInside accepts.
func ConfigIsInert(config, gitDir string, isInside func(workTree string) bool) bool {
	return !slices.ContainsFunc(parseConfig(config), func(s setting) bool {
		section, subsection, name := splitKey(s.key)
		if subsection != "" {
			section += ".*"
		}
		switch key := section + "." + name; key {
		case "core.worktree":
			return !isInside(absolute(s.value, gitDir, "/"))
		case "remote.*.url", "submodule.*.url", "branch.*.remote":
			return strings.Contains(s.value, "::") || strings.HasPrefix(s.value, "-") // a helper program
		default:
			return !slices.Contains(inertKeys, key)
		}
	})
}

// A Format is how a repository stores its objects and refs.
type Format struct{ sha256, reftable bool }

// FormatOf returns the format that a repository's config gives.
func FormatOf(config string) Format {
	settings := parseConfig(config)
	return Format{last(settings, "extensions.objectformat") == "sha256", last(settings, "extensions.refstorage") == "reftable"}
}

// Config returns that of a bare repository in this format.
func (f Format) Config() []byte {
	settings := []setting{{"core.repositoryformatversion", "1"}, {"core.bare", "true"}}
	if f.sha256 {
		settings = append(settings, setting{"extensions.objectformat", "sha256"})
	}
	if f.reftable {
		settings = append(settings, setting{"extensions.refstorage", "reftable"})
	}
	return formatConfig(settings)
}

// BlobName returns the name of the object that holds content.
func (f Format) BlobName(content []byte) string {
	hash := crypto.SHA1.New()
	if f.sha256 {
		hash = crypto.SHA256.New()
	}
	fmt.Fprintf(hash, "blob %d\x00%s", len(content), content)
	return fmt.Sprintf("%x", hash.Sum(nil))
}
