package launcher

import (
	"io/fs"

	"sbx/internal/fstree"
)

// A Mount puts something at a path in the sandbox.
type Mount struct {
	Kind MountKind

	// Path is absolute and clean. Neither it nor a host path in Source may
	// lead through a symlink: none is followed, so that one swapped in after
	// the caller's checks makes Run fail.
	Path string

	// Source is the host path, if that is not Path, or the target of a Link.
	Source string

	// Data is the content of a Content mount, which may be Executable. Below a
	// Scratch mount it may be Editable, for as long as the sandbox lasts.
	Data                 []byte
	Executable, Editable bool

	// Upper and Work are an Overlay's host directories, on one mount. Upper
	// receives the changes, in the kernel's format with user.overlay attributes.
	// Nothing is synced to disk, and Work must be new and empty.
	Upper, Work string

	// Pinned keeps the directories above a Writable mount from being renamed, so
	// that what it covers cannot be reached.
	Pinned bool

	// Blanks are what a Hidden mount shows in place of nothing.
	Blanks []Blank
}

// CanOverlay reports whether the file system of dir can hold the changes of an Overlay.
func CanOverlay(dir string) bool { return canOverlay(dir) }

// A Blank is an empty directory, a symlink, or a file of nothing but line ends. In
// a very large Hidden mount, the files have zero bytes instead.
type Blank struct {
	Name   string // a local path below the mount, or "." if that is a file
	Mode   fs.FileMode
	Size   int64
	Target string
}

// A MountKind says what a Mount puts at its path.
type MountKind uint8

// The kinds of mount. Protected and Hidden only take access away: they do
// nothing to a path that no other mount shows. Both are put back if the host
// replaces the file, and the directories above them cannot be renamed.
const (
	ReadOnly  MountKind = iota // a host file or directory
	Writable                   // a host file or directory
	Private                    // a writable host directory that is the sandbox's own: mount points are made in it
	Scratch                    // an empty writable directory in memory
	Content                    // a read-only file that holds Data
	Link                       // a symlink, unless a host directory already shows the path
	Protected                  // a part of a Writable mount made read-only; a symlink is fixed in place
	Hidden                     // an empty read-only file or directory
	Device                     // a host device in /dev, or a directory of them
	Overlay                    // a host directory that seems writable, and stays as it is

	system    // ReadOnly, without the rights that root has as the files' owner
	socket    // a Writable one, which is mounted even where it shows already
	pin       // a directory bound to itself, since a mount point cannot be renamed
	processes // /proc
	terminals // /dev/pts
)

// systemDirs hold programs and their settings. The rest of /var, /run and
// /sys holds the host's data, sockets and hardware, and stays out.
var systemDirs = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt",
	"/nix/store", "/gnu/store", "/run/current-system",
	"/var/lib/dpkg", "/var/lib/alternatives", "/var/lib/ca-certificates", "/var/cache/fontconfig",
}

// InSystem reports whether path lies in one of the directories that every sandbox has.
func InSystem(path string) bool { return fstree.WithinAny(path, systemDirs) }
