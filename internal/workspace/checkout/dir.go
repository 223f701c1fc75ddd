package checkout

import (
	"os"
	"path/filepath"

	"sbx/internal/fstree"
)

// The entries of a checkout's Dir. A sandbox gets only the directories, so only
// the host writes the files. An earlier release may have left any of them, so
// their names must not change.
const (
	treeDir     = "checkout"
	homeDir     = "home"
	scratchDir  = "scratch"    // a script's home
	cachesDir   = "caches"     // the changes to the project's
	tagsFile    = "tags"       // those that it began with
	setupFile   = "setup.json" // what a Setup added
	readyFile   = "started"    // written once the tree is complete, before any command
	filtersFile = "filters"    // names those that worked on the tree
	packFile    = "work.pack"
	keptFile    = "kept" // see WhyKept
)

func (c *Checkout) path(name string) string { return filepath.Join(c.Dir, name) }

// Tree returns where the checked-out files are on the host.
func (c *Checkout) Tree() string { return c.path(treeDir) }

// WhyKept names the work that the last Pack left in a checkout's Dir, in one
// printable line. It is "" if there is none, or if Pack failed.
func WhyKept(dir string) string {
	text, _ := os.ReadFile(filepath.Join(dir, keptFile))
	return string(text)
}

// Remove deletes a checkout's Dir, whatever modes a command left in it.
func Remove(dir string) error {
	// This goes first, so that Pack never takes a half-removed tree for deleted files.
	if err := os.RemoveAll(filepath.Join(dir, readyFile)); err != nil {
		return err
	}
	return fstree.Remove(dir)
}
