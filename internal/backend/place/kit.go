package place

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"debug/elf"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"sbx/internal/backend/wire"
	"sbx/internal/config"
	"sbx/internal/fstree"
	"sbx/internal/hint"
	"sbx/internal/inside"
	"sbx/internal/taint"
	"sbx/launcher"
)

// A kit is the files that make a guest: sbx-guest or else sbx, and the C library if sbx needs one. So the far side needs neither.
type kit struct {
	id     string // differs for each build
	files  []kitFile
	loaded bool // through wire.Loader
}

type kitFile struct {
	name, path string
	// These return it without the symbols at its end, once for all runs.
	read, compressed func() ([]byte, error)
}

func newKitFile(name, path string, size int64) kitFile {
	copyTo := func(w io.Writer) error {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		defer f.Close()
		_, err = io.CopyN(w, f, size)
		return err
	}
	return kitFile{name, path, sync.OnceValues(func() ([]byte, error) {
		var data bytes.Buffer
		err := copyTo(&data)
		return data.Bytes(), err
	}), sync.OnceValues(func() ([]byte, error) {
		var data bytes.Buffer
		w, _ := gzip.NewWriterLevel(&data, 4) // the higher levels take twice as long, to save 3%
		err := errors.Join(copyTo(w), w.Close())
		return data.Bytes(), err
	})}
}

// processors has the GOARCH for each system that `uname -sm` can name.
var processors = map[string]string{"Linux x86_64": "amd64", "Linux aarch64": "arm64"}

// kits has, for each program that has been a guest, a function that makes its kit once.
var kits sync.Map

func kitFor(processor string, history taint.History) (kit, error) {
	if processor == "" {
		return kit{}, errors.New("sbx runs only on Linux, on amd64 and arm64")
	}
	self, err := os.Executable()
	if err != nil {
		return kit{}, err
	}
	path, err := chooseGuest(config.RealPath(self), processor, history)
	if err != nil {
		return kit{}, err
	}
	once, _ := kits.LoadOrStore(path, sync.OnceValues(func() (kit, error) { return newKit(path, processor) }))
	return once.(func() (kit, error))()
}

func isOwn(processor string) bool { return runtime.GOOS == "linux" && runtime.GOARCH == processor }

// chooseGuest never takes a file that a sandbox could have put beside sbx, since the guest is not confined.
func chooseGuest(self, processor string, history taint.History) (string, error) {
	path := guestFile(filepath.Dir(self), processor)
	switch planted := history.Steered(path); {
	case isOwn(processor) && (planted || !sameBuild(self, path)):
		return self, nil
	case planted:
		return "", hint.With(fmt.Errorf("%s is in a folder that a sandbox could write", path), "install sbx and that file outside your projects")
	}
	return path, nil
}

func newKit(path, processor string) (k kit, err error) {
	loader, err := k.add("sbx", path)
	if (err != nil || loader != "") && !isOwn(processor) {
		return k, hint.With(fmt.Errorf("the far side is Linux on %s, and needs a static build at %s", processor, path),
			fmt.Sprintf("take that file from this version's release, or build it: CGO_ENABLED=0 GOOS=linux GOARCH=%s go build -o %s ./cmd/sbx-guest", processor, path))
	} else if err != nil || loader == "" {
		return k, err
	}
	k.loaded, loader = true, config.RealPath(loader)
	if _, err := k.add(wire.Loader, loader); err != nil {
		return k, err
	}
	return k, k.addLibraries(loader)
}

// guestFile returns the build of cmd/sbx-guest: beside sbx, which is in dir, or else where the packages put it.
func guestFile(dir, processor string) string {
	name := "sbx-linux-" + processor
	beside := filepath.Join(dir, name)
	for _, path := range []string{beside, filepath.Join(dir, "..", "lib", "sbx", name)} {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return beside
}

// sameBuild reports whether guest was linked with the build ID of sbx, as a release's is.
func sameBuild(sbx, guest string) bool {
	buildID := func(path string) (note []byte) {
		if f, err := elf.Open(path); err == nil {
			defer f.Close()
			if section := f.Section(".note.go.buildid"); section != nil {
				note, _ = section.Data()
			}
		}
		return note
	}
	id := buildID(guest)
	return id != nil && bytes.Equal(id, buildID(sbx))
}

// add lists a program or a library, under its own name for that if name is "".
func (k *kit) add(name, path string) (loader string, err error) {
	f, err := elf.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	if names, _ := f.DynString(elf.DT_SONAME); name == "" && len(names) == 0 {
		return "", nil
	} else if name == "" {
		name = names[0]
	}
	var size int64
	for _, p := range f.Progs {
		if size = max(size, int64(p.Off+p.Filesz)); p.Type == elf.PT_INTERP {
			text, _ := io.ReadAll(p.Open())
			loader = strings.TrimRight(string(text), "\x00")
		}
	}
	info, err := fstree.Lstat(path)
	sum := sha256.Sum256(fmt.Append(nil, k.id, path, info.Size, info.Modified, info.ID))
	k.id, k.files = hex.EncodeToString(sum[:8]), append(k.files, newKitFile(name, path, size))
	return loader, err
}

// addLibraries adds those that this process has loaded.
func (k *kit) addLibraries(loader string) error {
	maps, err := os.ReadFile("/proc/self/maps")
	for line := range strings.Lines(string(maps)) {
		_, path, _ := strings.Cut(strings.TrimSuffix(strings.TrimSpace(line), " (deleted)"), " /")
		if path = "/" + path; strings.Contains(line, " r-xp ") && strings.Contains(filepath.Base(path), ".so") && path != loader {
			_, addErr := k.add("", path)
			err = cmp.Or(err, addErr)
		}
	}
	return err
}

// command returns the words that start the kit's sbx in dir.
func (k kit) command(dir string) []string {
	if k.loaded {
		return wire.ThroughLoader(dir)
	}
	return []string{dir + "/sbx"}
}

// program returns the mount with which a command finds sbx, in a sandbox that has the kit at wire.KitDir.
func (k kit) program() launcher.Mount {
	if !k.loaded {
		return launcher.Mount{Kind: launcher.Link, Path: inside.Program, Source: wire.KitDir + "/sbx"}
	}
	script := "#!/bin/sh\nexec " + strings.Join(k.command(wire.KitDir), " ") + ` "$@"` + "\n"
	return launcher.Mount{Kind: launcher.Content, Path: inside.Program, Data: []byte(script), Executable: true}
}
