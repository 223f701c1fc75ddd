package launcher

import (
	"net"
	"os"
	"runtime/debug"
	"syscall"

	"golang.org/x/sys/unix"

	"sbx/internal/attach"
)

// initFiles go to init beside its config, on a socket of their own: descriptors,
// which gob cannot carry, and the data of Content mounts, which gob would copy
// several times.
type initFiles struct {
	files    []*os.File
	contents net.Buffers // in the order of the mounts
}

// add takes ownership of file.
func (f *initFiles) add(file *os.File) fdIndex {
	f.files = append(f.files, file)
	return fdIndex(len(f.files))
}

func (f *initFiles) close() { attach.CloseAll(f.files) }

// send blocks until init has read most of the contents. It closes conn and the files.
func (f *initFiles) send(conn *net.UnixConn) error {
	defer conn.Close()
	files := make([]syscall.Conn, len(f.files))
	for i, file := range f.files {
		files[i] = file
	}
	err := attach.Send(conn, nil, files...)
	f.close()
	if err != nil {
		return err
	}
	_, err = f.contents.WriteTo(conn)
	return err
}

// receiveFiles is init's side of send. It leaves the contents to be read as the
// mounts are made.
func (p *initProcess) receiveFiles() error {
	conn, err := attach.Adopt(p.files)
	if err != nil {
		return err
	}
	_, files, err := attach.Receive(conn)
	if err != nil {
		return err
	}
	p.fs.contents = conn
	p.received = append([]*os.File{nil}, files...)
	_ = debug.SetCrashOutput(p.received[p.Streams[2]], debug.CrashOptions{}) // or a panic goes unseen
	for i, m := range p.Mounts {
		if file := p.received[m.HostTree]; file != nil {
			// The file system closes its descriptors itself, so it gets a bare one.
			if p.Mounts[i].tree, err = unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0); err != nil {
				return os.NewSyscallError("fcntl", err)
			}
			_ = file.Close()
		}
	}
	return nil
}

// streams returns the descriptors of the command's stdin, stdout and stderr.
func (p *initProcess) streams() (fds []uintptr) {
	for _, stream := range p.Streams {
		fds = append(fds, p.received[stream].Fd())
	}
	return fds
}

// closeFiles lets the readers of the command's output see its end.
func (p *initProcess) closeFiles() {
	attach.CloseAll(p.received)
	_ = debug.SetCrashOutput(nil, debug.CrashOptions{})
}

func socketPair() (ours, theirs *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	return os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket"), nil
}
