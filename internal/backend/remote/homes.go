package remote

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"sbx/internal/backend/wire"
	"sbx/internal/config"
	"sbx/launcher"
)

// homes are the private homes that stay at one place. Each has a twin on the host, with the
// few files that sbx reads or writes, and with its key. A home goes once its twin has.
type homes struct{ dir string } // has a file for each key, which names the twin

const keyFile = ".sbx-home"

func homesAt(paths config.Paths, place string) homes {
	return homes{filepath.Join(paths.State, "places", "homes", digest(place))}
}

// describe returns the home of which m is the twin. stays says that it outlasts the run.
func (h homes) describe(m launcher.Mount, seeds []string, stays bool) (home wire.Home, err error) {
	twin, err := os.OpenRoot(m.Source)
	if err != nil {
		return home, err
	}
	defer twin.Close()
	home = wire.Home{Path: m.Path, Seeds: map[string][]byte{}}
	for _, name := range seeds {
		if data, err := twin.ReadFile(name); err == nil {
			home.Seeds[name] = data
		}
	}
	if !stays {
		return home, nil
	}
	_ = twin.Symlink(rand.Text(), keyFile) // of runs that begin together, the first wins
	if home.Key = keyOf(m.Source); home.Key == "" {
		return home, fmt.Errorf("cannot write %s in %s", keyFile, m.Source)
	}
	return home, errors.Join(os.MkdirAll(h.dir, 0o700), os.WriteFile(filepath.Join(h.dir, home.Key), []byte(m.Source), 0o600))
}

func keyOf(twin string) string {
	if token, err := os.Readlink(filepath.Join(twin, keyFile)); err == nil {
		return digest(token)
	}
	return ""
}

// dead returns the keys of the homes whose twins are gone.
func (h homes) dead() (keys []string) {
	entries, _ := os.ReadDir(h.dir)
	for _, entry := range entries {
		twin, _ := os.ReadFile(filepath.Join(h.dir, entry.Name()))
		if _, err := os.Readlink(filepath.Join(string(twin), keyFile)); len(twin) > 0 && (errors.Is(err, fs.ErrNotExist) || err == nil && keyOf(string(twin)) != entry.Name()) {
			keys = append(keys, entry.Name())
		}
	}
	return keys
}

func (h homes) forget(keys []string) {
	for _, key := range keys {
		_ = os.Remove(filepath.Join(h.dir, key)) // or the guest is told again
	}
}
