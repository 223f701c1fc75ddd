package transfer

import (
	"os"
	"path"

	"sbx/internal/backend/wire"
	"sbx/internal/git"
)

// Even `git status` rewrites the index, since that caches times and inode numbers. On the far side
// that must not undo what the user has staged or committed here. Here, it must not keep out the
// index of a new commit. So two indexes are compared by what is staged in them.

const maxGitIndex = 16 << 20 // a larger one is compared as any file is

// isGitIndex goes by the name alone, since a git directory can have any. stagedSumOf checks the format.
func isGitIndex(name string) bool { return path.Base(name) == "index" }

// fileContent is content for the regular file name.
func fileContent(name string, open func() (*os.File, error)) wire.Name {
	if isGitIndex(name) {
		if sum := stagedSumOf(open()); sum != "" {
			return content(0, sum, "")
		}
	}
	return content(0, sumOf(open()), "")
}

// stagedSumOf returns a sum of the entries of an index, or "" for any other file.
func stagedSumOf(f *os.File, err error) string {
	if err != nil {
		return ""
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || info.Size() > maxGitIndex {
		return ""
	}
	return git.IndexSum(f, nil)
}
