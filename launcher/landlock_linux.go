package launcher

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Landlock is the second line of defence: it holds where a path leads past the mounts, as
// /proc/self/fd can. The calls are made by hand because go-landlock restricts
// every thread, and init has to go on mounting.

// The versions of Landlock that brought what we use.
const (
	landlockRefer    = 2 // before it, no file could move between directories
	landlockTruncate = 3
	landlockScopes   = 6
	landlockSockets  = 9
)

const (
	readRights  = unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR | unix.LANDLOCK_ACCESS_FS_EXECUTE
	writeRights = unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
	entryRights = unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE |
		unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_SYM |
		unix.LANDLOCK_ACCESS_FS_MAKE_SOCK | unix.LANDLOCK_ACCESS_FS_MAKE_FIFO | unix.LANDLOCK_ACCESS_FS_REFER
)

// landlockVersion returns the kernel's version, or 0 if it has none of use.
func landlockVersion() int {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 || version < landlockRefer {
		return 0
	}
	return int(version)
}

// applyLandlock lets the calling thread read the sandbox's tree, write where a
// mount is writable, and reopen its standard streams as they were opened.
func applyLandlock(c initConfig, streams []uintptr) error {
	onlyScopes := c.Nested || c.Enclosed
	if c.Landlock == 0 || onlyScopes && c.Landlock < landlockScopes {
		return nil
	}
	rules, err := newRuleset(c.Landlock, onlyScopes)
	if err != nil {
		return fmt.Errorf("version %d: %w", c.Landlock, err)
	}
	defer unix.Close(rules.fd)
	err = errors.Join(rules.allowPath("/", readRights), rules.allowPath("/dev", writeRights))
	for _, p := range c.Mounts {
		switch p.Kind {
		case Writable, Overlay, Private, Scratch, processes, socket:
			err = errors.Join(err, rules.allowPath(p.Path, writeRights|entryRights))
		}
	}
	for _, fd := range streams {
		rules.allowStream(int(fd))
	}
	if err != nil {
		return err
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(rules.fd), 0, 0); errno != 0 {
		return os.NewSyscallError("landlock_restrict_self", errno)
	}
	return nil
}

type ruleset struct {
	fd      int
	handled uint64
}

func newRuleset(version int, onlyScopes bool) (ruleset, error) {
	attr := unix.LandlockRulesetAttr{Handled_access_fs: readRights | writeRights | entryRights}
	if version < landlockTruncate {
		attr.Handled_access_fs &^= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	if version >= landlockScopes {
		attr.Scoped = unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET | unix.LANDLOCK_SCOPE_SIGNAL
	}
	if version >= landlockSockets {
		// Granted on no directory, this leaves only the sockets that are made inside.
		attr.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	}
	if onlyScopes {
		attr.Handled_access_fs = 0 // with any, Landlock forbids mounting
	}
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return ruleset{}, os.NewSyscallError("landlock_create_ruleset", errno)
	}
	return ruleset{int(fd), attr.Handled_access_fs}, nil
}

func (r ruleset) allowPath(path string, rights uint64) error {
	fd, err := openPath(unix.AT_FDCWD, path)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	defer unix.Close(fd)
	switch fileType(fd) {
	case unix.S_IFDIR:
	case unix.S_IFSOCK:
		rights = unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	default:
		rights = writeRights
	}
	return r.allow(fd, rights)
}

// allowStream makes /dev/stdout and the like work when they are host files. It
// fails for pipes and sockets, which need no rule.
func (r ruleset) allowStream(fd int) {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if err != nil || flags&unix.O_PATH != 0 {
		return
	}
	_ = r.allow(fd, map[int]uint64{
		unix.O_RDONLY: unix.LANDLOCK_ACCESS_FS_READ_FILE,
		unix.O_WRONLY: writeRights,
		unix.O_RDWR:   unix.LANDLOCK_ACCESS_FS_READ_FILE | writeRights,
	}[flags&unix.O_ACCMODE])
}

func (r ruleset) allow(fd int, rights uint64) error {
	rule := unix.LandlockPathBeneathAttr{Allowed_access: rights & r.handled, Parent_fd: int32(fd)}
	if rule.Allowed_access == 0 {
		return nil
	}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, uintptr(r.fd), unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	if errno != 0 {
		return os.NewSyscallError("landlock_add_rule", errno)
	}
	return nil
}
