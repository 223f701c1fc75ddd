package fstree

import (
	"os"
	"slices"
	"testing"

	"sbx/internal/dev/testnet"
)

func paths(tree *Entry) (all []string) {
	for e := range tree.All() {
		all = append(all, e.Path)
	}
	return all
}

func TestCopyDropsWhatVanishedAndReadsNothingHidden(t *testing.T) {
	from, to := build(t, "mkdir d keys; echo 1 | tee d/f gone swapped; echo SECRET >keys/id; mkfifo pipe"), build(t, "")
	scanner := Scanner{Hidden: []string{"keys"}}
	tree, err := scanner.Scan(t.Context(), from)
	must(t, err)
	sh(t, from, "rm gone; ln -sf keys/id swapped")
	must(t, Copy(t.Context(), to, from, tree, CopyOptions{}))
	if got := paths(tree); !slices.Equal(got, []string{"d", "d/f", "keys", "pipe"}) {
		t.Errorf("the tree has %q", got)
	}
	if got := sh(t, to, "find . -mindepth 1 -printf '%P %y\n' | sort; cat d/f"); got != "d d\nd/f f\nkeys d\npipe f\n1\n" {
		t.Errorf("the copy has %q", got)
	}
}

func TestOwnedScanReadsClosedDirectoriesAndRestoresThem(t *testing.T) {
	testnet.NeedsOrdinaryUser(t)
	dir := build(t, "mkdir -p a/b; echo >a/b/f; chmod 0 a/b a .")
	scanner := Scanner{Owned: true}
	tree, err := scanner.Scan(t.Context(), dir)
	must(t, err)
	if got := paths(tree); !slices.Equal(got, []string{"a", "a/b", "a/b/f"}) {
		t.Errorf("the tree has %q", got)
	}
	must(t, scanner.RestoreModes())
	for _, path := range []string{dir, dir + "/a", dir + "/a/b"} {
		if info, err := Lstat(path); err != nil || info.Mode.Perm() != 0 {
			t.Errorf("%s has the mode %v: %v", path, info.Mode, err)
		}
		must(t, os.Chmod(path, 0o700))
	}
}
