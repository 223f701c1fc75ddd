package testplace

import (
	"archive/tar"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// writeImages makes the images of this machine's own files, as archives that every engine loads.
func (p *Place) writeImages() error {
	if err := cmp.Or(need("busybox", "bash", "curl", "git", "ldd"), os.Mkdir(p.file("images"), 0o755)); err != nil {
		return err
	}
	for i, name := range []string{ToolsImage, BusyBoxImage, LoneImage} {
		l := newLayer()
		switch busybox, _ := exec.LookPath("busybox"); name {
		case LoneImage:
			l.addFile(busybox, "/bin/echo")
		case ToolsImage:
			l.addTools()
			fallthrough
		default:
			l.addBusyBox(busybox)
		}
		if err := l.writeImage(p.file(fmt.Sprint("images/", i, ".tar")), name); err != nil {
			return err
		}
	}
	return nil
}

// A layer is an archive in the making. After a failure, err is set.
type layer struct {
	data    bytes.Buffer
	archive *tar.Writer
	has     map[string]bool
	err     error
}

func newLayer() *layer {
	l := &layer{has: map[string]bool{"/": true}}
	l.archive = tar.NewWriter(&l.data)
	return l
}

func (l *layer) add(path string, header tar.Header, data []byte) {
	if l.has[path] {
		return
	}
	l.add(filepath.Dir(path), tar.Header{Typeflag: tar.TypeDir}, nil)
	l.has[path], header.Name, header.Size, header.Mode = true, path[1:], int64(len(data)), 0o755
	l.err = cmp.Or(l.err, l.archive.WriteHeader(&header))
	_, err := l.archive.Write(data)
	l.err = cmp.Or(l.err, err)
}

func (l *layer) addFile(from, path string) {
	data, err := os.ReadFile(from)
	l.err = cmp.Or(l.err, err)
	l.add(path, tar.Header{}, data)
}

func (l *layer) words(command ...string) []string {
	output, err := exec.Command(command[0], command[1:]...).Output()
	l.err = cmp.Or(l.err, err)
	return strings.Fields(string(output))
}

func (l *layer) addBusyBox(busybox string) {
	l.addFile(busybox, "/bin/busybox")
	for _, applet := range l.words(busybox, "--list") {
		l.add("/bin/"+applet, tar.Header{Typeflag: tar.TypeSymlink, Linkname: "busybox"}, nil)
	}
	l.add("/usr/bin/env", tar.Header{Typeflag: tar.TypeSymlink, Linkname: "/bin/busybox"}, nil)
	l.add("/etc/passwd", tar.Header{}, []byte("root:x:0:0::/root:/bin/sh\n"))
}

func (l *layer) addTools() {
	for path, program := range map[string]string{"/bin/bash": "bash", "/usr/bin/curl": "curl", "/usr/bin/git": "git"} {
		program, _ = exec.LookPath(program)
		l.addFile(program, path)
		for _, library := range l.words("ldd", program) {
			if !filepath.IsAbs(library) {
				continue
			} else if l.addFile(library, library); filepath.Base(library) == "libc.so.6" { // and what Claude Code needs of it
				for _, name := range []string{"libm.so.6", "libdl.so.2", "librt.so.1", "libpthread.so.0"} {
					l.addFile(filepath.Join(filepath.Dir(library), name), filepath.Join(filepath.Dir(library), name))
				}
			}
		}
	}
}

func (l *layer) writeImage(file, name string) error {
	err := cmp.Or(l.err, l.archive.Close())
	config, _ := json.Marshal(map[string]any{
		"os": "linux", "architecture": runtime.GOARCH,
		"rootfs": map[string]any{"type": "layers", "diff_ids": []string{fmt.Sprintf("sha256:%x", sha256.Sum256(l.data.Bytes()))}},
		"config": map[string]any{"Env": []string{"PATH=/usr/bin:/bin", "IMAGE=" + name}, "Cmd": []string{"sleep", "100000"}},
	})
	configName := fmt.Sprintf("%x.json", sha256.Sum256(config))
	manifest, _ := json.Marshal([]map[string]any{{"Config": configName, "RepoTags": []string{name}, "Layers": []string{"layer.tar"}}})
	image := newLayer()
	for path, data := range map[string][]byte{"layer.tar": l.data.Bytes(), configName: config, "manifest.json": manifest} {
		image.add("/"+path, tar.Header{}, data)
	}
	return cmp.Or(err, image.err, image.archive.Close(), os.WriteFile(file, image.data.Bytes(), 0o644))
}
