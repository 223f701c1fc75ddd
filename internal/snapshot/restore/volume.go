package restore

import (
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"sbx/internal/fstree"
	"sbx/internal/fstree/mountinfo"
)

// volumes finds the parts of the roots within which a rename works, since one plan
// cannot leave such a part.
type volumes struct {
	roots  []string
	mounts []string
	tops   map[string]string // by directory
}

func newVolumes(roots []string) *volumes {
	table, _ := mountinfo.Read() // without it, the dry run refuses what crosses a mount
	return &volumes{roots: roots, mounts: table.Below("/"), tops: map[string]string{}}
}

// topOf returns the root that holds dir, or the innermost mount in it that does.
func (v *volumes) topOf(dir string) string {
	top, known := v.tops[dir]
	if !known {
		if top = dir; !slices.Contains(v.roots, dir) && !v.isMount(dir) {
			top = v.topOf(filepath.Dir(dir))
		}
		v.tops[dir] = top
	}
	return top
}

// isMount also holds for a subvolume of btrfs, which the mount table does not list.
func (v *volumes) isMount(dir string) bool {
	inner, innerErr := fstree.Lstat(dir)
	outer, outerErr := fstree.Lstat(filepath.Dir(dir))
	return dir == "/" || slices.Contains(v.mounts, dir) || innerErr == nil && outerErr == nil && inner.Mode.IsDir() && inner.Device != outer.Device
}

// join returns the plan's root for each of tops. A project and its separate git
// directory share one, if a directory of the user's holds both.
func (v *volumes) join(tops []string) map[string]string {
	roots := map[string]string{}
	for _, top := range tops {
		roots[top] = top
	}
	if len(v.roots) != 2 || roots[v.roots[0]] == "" || roots[v.roots[1]] == "" {
		return roots
	}
	common := v.roots[0]
	for !fstree.Within(v.roots[1], common) {
		common = filepath.Dir(common)
	}
	for _, dir := range v.roots {
		for ; dir != common; dir = filepath.Dir(dir) {
			if v.isMount(dir) {
				return roots
			}
		}
	}
	if common != "/" && unix.Access(common, unix.R_OK|unix.W_OK|unix.X_OK) == nil {
		roots[v.roots[0]], roots[v.roots[1]] = common, common
	}
	return roots
}
