package sandbox

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"sbx/internal/hint"
	"sbx/internal/statefile"
	"sbx/internal/taint"
)

// PrepareHost writes what a sandbox with this setup needs on the host: the
// history of writable paths, the private home, and the agent's state in it.
func (s *Setup) PrepareHost() error {
	if err := os.MkdirAll(s.paths.State, 0o700); err != nil {
		return hint.With(fmt.Errorf("cannot make the state folder: %w", err), "set SBX_HOME to a folder that you can write")
	}
	if err := s.history.Save(); err != nil {
		return err
	}
	// Where the command could make this directory, it has to exist to be hidden.
	if s.isWritable(s.configDir) && !s.isReplaced(s.configDir) {
		if err := os.MkdirAll(s.configDir, 0o700); err != nil {
			return err
		}
	}
	// The last run owned the home, and may have changed its mode.
	if err := errors.Join(os.MkdirAll(s.privateHome, 0o700), os.Chmod(s.privateHome, 0o700)); err != nil || s.realHome {
		return err
	}
	for name, merge := range s.agentSetup.State {
		if err := s.updateHomeFile(name, merge); err != nil {
			return hint.With(fmt.Errorf("cannot prepare %s in the private home: %w", name, err), "remove it from "+s.privateHome)
		}
	}
	return s.prepareCaches()
}

// readHomeFile returns nothing for a file of the private home that cannot be read.
func (s *Setup) readHomeFile(name string) []byte {
	home, err := os.OpenRoot(s.privateHome)
	if err != nil {
		return nil
	}
	defer home.Close()
	data, _ := taint.ReadIn(home, name)
	return data
}

// updateHomeFile goes through an os.Root, since a sandbox can fill its home with links.
func (s *Setup) updateHomeFile(name string, merge func(old []byte) ([]byte, error)) error {
	home, err := os.OpenRoot(s.privateHome)
	if err != nil {
		return err
	}
	defer home.Close()
	old, _ := taint.ReadIn(home, name) // what cannot be read is replaced
	data, err := merge(old)
	if data = []byte(s.secrets.redact(string(data))); err != nil || bytes.Equal(data, old) {
		return err
	}
	if err := home.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	return statefile.WriteIn(home, name, 0o600, func(f *os.File) error {
		_, err := f.Write(data)
		return err
	})
}

// A MountPoint is a directory that is missing on the host, at Name below Root.
type MountPoint struct{ Root, Name string }

// Make makes the directory. No symlink leads it out of Root.
func (m MountPoint) Make() error {
	root, err := os.OpenRoot(m.Root)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.Mkdir(m.Name, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return hint.With(err, "make "+filepath.Join(m.Root, m.Name)+" a folder")
	}
	return nil
}
