package launcher

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"path/filepath"
	"slices"
	"strconv"
)

// An Enclosure is a container or the like, whose process 1 calls Run. The command then
// shares the container's files and processes. It gets a network namespace, and with that
// capture, only where the container lets one be made. The rest is as in any sandbox.
type Enclosure struct {
	// Placed are the mounts that the container's engine was told to make. Run fails unless
	// each shows the file that was meant, and keeps the Protected and Hidden ones covered.
	Placed []Placed
	// CallerIsInit makes threads of the calling process the sandbox's init, for a place that has no
	// namespaces to give and is slow to start a program. That process is good for one Run.
	CallerIsInit bool
	// NoTerminalSignals says that its terminals may send none, as old releases of gVisor do not.
	NoTerminalSignals bool
}

// EnclosureThreads is what an engine may add to Limits.Processes, for the threads of Run and of init.
const EnclosureThreads = 32

// A Placed mount is one of a list that another program than Run is to make.
type Placed struct {
	Mount
	// Own says that the mount point lies in the sandbox's own files, and has to be made.
	Own bool
	// Anchor, for a Protected or Hidden mount or a pin, is the host mount that it lies in.
	Anchor string
	// Inode and Type describe the Source, once Identify has found it.
	Inode uint64
	Type  fs.FileMode
}

// Place returns mounts in the order in which they are made, without those that would change
// nothing. Each directory that must not be renamed gets a Writable mount with an Anchor.
func Place(mounts []Mount) ([]Placed, error) {
	placements, err := placeMounts(mounts)
	placed := make([]Placed, len(placements))
	sources := map[string]Mount{}
	for i, p := range placements {
		if p.Anchor != "" {
			p.Source = sources[p.Anchor].hostPath(p.Path)
		} else {
			sources[p.Path] = p.Mount
		}
		if p.Kind == pin {
			p.Kind = Writable
		}
		placed[i] = Placed{Mount: p.Mount, Own: p.Create, Anchor: p.Anchor}
	}
	return placed, err
}

// Identify sets Inode and Type, and follows no symlink. An engine does, so Run compares.
func (p *Placed) Identify() (err error) {
	p.Inode, p.Type, err = inodeOf(p.Source)
	return err
}

// CoverFile returns where an Enclosure must have the file that its nth mount shows, if that
// is Hidden. It is empty, or as the mount's Blanks say.
func CoverFile(n int) string { return filepath.Join(ReservedDir, "content", strconv.Itoa(n)) }

// ContentMode returns the mode of the file that a Content mount shows.
func (m Mount) ContentMode() fs.FileMode {
	mode := fs.FileMode(0o444)
	if m.Executable {
		mode |= 0o111
	}
	if m.Editable {
		mode |= 0o200
	}
	return mode
}

// WriteCover makes at path what a Hidden mount shows in place of a directory or a file.
func (m Mount) WriteCover(path string, isDir bool) error {
	blanks := []Blank{{Name: filepath.Base(path), Mode: 0o444}}
	if isDir {
		blanks[0].Mode = fs.ModeDir
	}
	for _, b := range m.Blanks {
		if b.Name == "." && !isDir && b.Mode.IsRegular() {
			blanks[0].Mode, blanks[0].Size = b.Mode, b.Size
		} else if isDir && b.Name != "." && filepath.IsLocal(b.Name) {
			b.Name = blanks[0].Name + "/" + b.Name
			blanks = append(blanks, b)
		}
	}
	return writeBlanksIn(filepath.Dir(path), blanks)
}

// ErrWayOut is the error of CheckNoWayOut.
var ErrWayOut = errors.New("there is a network besides the proxy")

// CheckNoWayOut fails if the caller's network has an interface that is up, other than loopback.
func CheckNoWayOut() error {
	interfaces, err := net.Interfaces()
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(interfaces, func(i net.Interface) bool { return i.Flags&(net.FlagUp|net.FlagLoopback) == net.FlagUp }); i >= 0 {
		return fmt.Errorf("%w, by the interface %s", ErrWayOut, interfaces[i].Name)
	}
	return nil
}

// RemoveInterfaces leaves the caller's network only loopback, and prepares capture there
// for an Enclosure that shares it. It needs CAP_NET_ADMIN.
func RemoveInterfaces() error { return removeInterfaces() }
