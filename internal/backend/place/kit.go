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

var kits = map[string]func() (kit, error){
	"amd64": sync.OnceValues(func() (kit, error) { return findKit("amd64") }),
	"arm64": sync.OnceValues(func() (kit, error) { return findKit("arm64") }),
}

func kitFor(processor string) (kit, error) {
	if find := kits[processor]; find != nil {
		return find()
	}
	return kit{}, errors.New("sbx runs only on Linux, on amd64 and arm64")
}

func findKit(processor string) (k kit, err error) {
	self, err := os.Executable()
	if err != nil {
		return k, err
	}
	self = config.RealPath(self)
	path, isOwn := guestFile(filepath.Dir(self), processor), runtime.GOOS == "linux" && runtime.GOARCH == processor
	if isOwn && !sameBuild(self, path) {
		path = self
	}
	loader, err := k.add("sbx", path)
	if err != nil && !isOwn || loader != "" && !isOwn {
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
