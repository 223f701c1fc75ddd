package local

import (
	"net"
	"os"
	"path/filepath"

	"sbx/internal/attach"
	"sbx/internal/inside"
	"sbx/launcher"
)

// serve makes the sockets of services in dir, and returns the mounts that show them
// and sbx itself. stop must be called even after an error.
func serve(dir string, services map[string]func(*net.UnixConn)) (mounts []launcher.Mount, stop func(), err error) {
	const mostCallers = 16
	var stops []func()
	stop = func() {
		for _, stopOne := range stops {
			stopOne()
		}
	}
	for path, handle := range services {
		source := filepath.Join(dir, filepath.Base(path))
		listener, err := attach.Listen(source)
		if err != nil {
			return nil, stop, err
		}
		stops = append(stops, attach.Serve(listener, mostCallers, handle))
		mounts = append(mounts, launcher.Mount{Kind: launcher.Writable, Path: path, Source: source})
	}
	// An upgrade may have removed it since a flow began, which must not end the flow.
	if self, err := os.Executable(); err == nil && len(services) > 0 && exists(self) {
		mounts = append(mounts, launcher.Mount{Kind: launcher.ReadOnly, Path: inside.Program, Source: self})
	}
	return mounts, stop, nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
