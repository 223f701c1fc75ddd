package plan

import (
	"slices"
	"strings"
	"sync"
	"unicode"

	"sbx/internal/agent"
)

var settings = sync.OnceValue(agent.ProjectSettings)

// IsProtected reports whether path is protected by its name, or by that of a
// directory above it. A path that ends in .git is not, since plain data inside may
// change; Check lets a plan do nothing with it but mkdir.
func IsProtected(path string) bool {
	names := foldPath(path)
	if slices.ContainsFunc(names, func(name string) bool { return slices.Contains(settings(), name) }) {
		return true
	}
	i := slices.Index(names, ".git")
	inside := names[i+1:]
	return i >= 0 && len(inside) > 0 && (slices.Contains(inside, ".git") || !gitData(inside))
}

// IsSettingsName reports whether tools take commands from an entry of that name.
func IsSettingsName(name string) bool {
	return strings.HasPrefix(name, ".") && slices.Contains(settings(), fold(name))
}

// InGit reports whether path is a .git or lies in one.
func InGit(path string) bool { return slices.Contains(foldPath(path), ".git") }

// gitData reports whether a path in a git directory is known to hold no command,
// and to lead git to no other directory.
func gitData(names []string) bool {
	first, rest := names[0], strings.Join(names[1:], "/")
	switch first {
	case "refs", "logs", "reftable", "rr-cache":
		return true
	case "objects":
		return !strings.HasPrefix(rest, "info/alternates") && !strings.HasPrefix(rest, "info/http-alternates")
	case "info":
		return rest == "" || rest == "exclude" || rest == "refs" || rest == "sparse-checkout"
	case "lfs":
		return rest == "" || names[1] == "objects" || names[1] == "tmp"
	case "modules", "worktrees":
		return innerGitData(names[1:])
	case "head", "index", "packed-refs", "shallow", "description", "auto_merge", "merge_mode", "merge_rr", "gc.log":
		return rest == ""
	}
	return rest == "" && (strings.HasSuffix(first, "_head") || strings.HasSuffix(first, "_msg") ||
		strings.HasSuffix(first, "_editmsg") || strings.HasPrefix(first, "sharedindex."))
}

// innerGitData is gitData below the directory of submodules or work trees. Their
// names may hold slashes, so a git directory could begin at any level.
func innerGitData(names []string) (data bool) {
	inRefName := false // checkGitLike keeps these from making up a git directory
	for i, name := range names {
		switch name {
		case "config": // git obeys no directory of this name
			if i == len(names)-1 && !inRefName {
				return false
			}
		case "hooks": // it may be a submodule's git directory, since no data is named like a hook
			data = inRefName
		case "alternates", "http-alternates", "attributes", "grafts":
			if i > 0 && names[i-1] == "info" {
				return false
			}
		case "config.worktree", "commondir", "gitdir", "rebase-merge", "rebase-apply", "sequencer":
			return false
		case "modules", "worktrees":
		default:
			data = data || i > 0 && gitData(names[i:min(i+3, len(names))])
			inRefName = inRefName || i > 1 && names[i-1] == "refs" && (name == "heads" || name == "tags")
		}
	}
	return data
}

func foldPath(path string) []string {
	names := strings.Split(path, "/")
	for i, name := range names {
		names[i] = fold(name)
	}
	return names
}

// fold gives one spelling to names that some file system takes for the same:
// many ignore case, HFS+ skips invisible characters, and FAT and NTFS drop final
// dots and spaces and give .git a short name.
func fold(name string) string {
	name = strings.TrimRight(strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII && unicode.Is(unicode.Cf, r) {
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, name), ". ")
	if name == "git~1" {
		return ".git"
	}
	return name
}

// A pathSet holds paths by their folded names. The nil set is empty.
type pathSet struct {
	member bool
	below  map[string]*pathSet
}

func newPathSet(paths []string) *pathSet {
	set := &pathSet{}
	for _, path := range paths {
		s := set
		for name := range strings.SplitSeq(path, "/") {
			if name == "" || name == "." {
				continue
			}
			if s.below == nil {
				s.below = map[string]*pathSet{}
			}
			if name = fold(name); s.below[name] == nil {
				s.below[name] = &pathSet{}
			}
			s = s.below[name]
		}
		s.member = true
	}
	return set
}

// at returns the part of the set at path: a member if path is or lies in one,
// and nil if no member lies below it either.
func (s *pathSet) at(path string) *pathSet {
	for name := range strings.SplitSeq(path, "/") {
		if s == nil || s.member {
			break
		}
		s = s.below[fold(name)]
	}
	return s
}

// covers reports whether path is a member or lies in one.
func (s *pathSet) covers(path string) bool {
	s = s.at(path)
	return s != nil && s.member
}
