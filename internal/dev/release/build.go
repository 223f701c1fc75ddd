package main

import (
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/cli"
	"sbx/internal/hint"
)

// tags leave out whatever would load a shared library at run time, and the
// command library's own Markdown converter.
const tags = "netgo,osusergo,sqlite_omit_load_extension,urfave_cli_no_docs"

// guestTags leave the standard library as in any build without cgo, so that its cache is reused.
const guestTags = "urfave_cli_no_docs"

// guestArchs are those of the machines on which --on can start a guest.
var guestArchs = []string{"amd64", "arm64"}

// docFiles are the manual, and the files that its reference links to.
var docFiles = []string{"LICENSE", "README.md", "docs/*", "internal/plan/plan.schema.json", "internal/flow/spec/builtin"}

func guestName(arch string) string { return "sbx-linux-" + arch }

// A product is everything that is packed, before it has a place.
type product struct {
	binary          []byte
	guests          []file // one for each of guestArchs
	bash, zsh, fish []byte
	manual          []byte
	licences        []byte // of the code of others that is in the binary
	docs            []file // named as in the checkout, so that their links hold
}

func build(src source, trimpath bool) (product, error) {
	scratch, err := os.MkdirTemp("", "sbx-release-")
	if err != nil {
		return product{}, err
	}
	defer os.RemoveAll(scratch)
	sbx := filepath.Join(scratch, "sbx") // a completion script is for the name that printed it
	if err := compile(src, sbx, trimpath); err != nil {
		return product{}, err
	}

	built := product{manual: manual(cli.App(), src)}
	for shell, script := range map[string]*[]byte{"bash": &built.bash, "zsh": &built.zsh, "fish": &built.fish} {
		text, err := output(scratch, sbx, "completion", shell)
		if err != nil {
			return product{}, err
		}
		*script = []byte(text)
	}
	if built.binary, err = os.ReadFile(sbx); err != nil {
		return product{}, err
	}
	buildID, err := output(src.dir, "go", "tool", "buildid", sbx)
	if err != nil {
		return product{}, err
	}
	for _, arch := range guestArchs {
		guest, err := compileGuest(src, scratch, arch, strings.TrimSpace(buildID), trimpath)
		if err != nil {
			return product{}, err
		}
		built.guests = append(built.guests, guest)
	}
	if built.licences, err = licences(src.dir); err != nil {
		return product{}, err
	}
	built.docs, err = readFiles(os.DirFS(src.dir), docFiles...)
	return built, err
}

func goBuild(src source, main, path string, trimpath bool, tags, linkFlags string) *exec.Cmd {
	cmd := exec.Command("go", "build", "-o", path, "-buildvcs=false", fmt.Sprint("-trimpath=", trimpath), "-tags", tags,
		"-ldflags", "-s -w "+linkFlags+" -X sbx/internal/cli.release="+src.version, main)
	cmd.Dir, cmd.Stderr = src.dir, os.Stderr
	return cmd
}

// compileGuest needs no C compiler for arch, since a guest has no log and so no use for SQLite.
// sbx knows its own guest by buildID.
func compileGuest(src source, dir, arch, buildID string, trimpath bool) (file, error) {
	path := filepath.Join(dir, guestName(arch))
	cmd := goBuild(src, "./cmd/sbx-guest", path, trimpath, guestTags, "-linkmode=internal -buildid="+buildID)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch)
	if err := cmd.Run(); err != nil {
		return file{}, fmt.Errorf("go build for %s: %w", arch, err)
	}
	data, err := os.ReadFile(path)
	return file{guestName(arch), program, data}, err
}

func compile(src source, path string, trimpath bool) error {
	cmd := goBuild(src, "./cmd/sbx", path, trimpath, tags, "-linkmode=external -extldflags=-static")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=1") // or SQLite would be a stub
	if err := cmd.Run(); err != nil {
		return hint.With(fmt.Errorf("go build: %w", err), "it needs a C compiler and a static C library: Debian's gcc and libc6-dev, or Fedora's gcc and glibc-static")
	}
	binary, err := elf.Open(path)
	if err != nil {
		return err
	}
	defer binary.Close()
	if slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return hint.With(errors.New("the binary is not static"), "look for a linker flag in CC or CGO_LDFLAGS")
	}
	return nil
}

// licences joins those of Go and of each module in the binary, most of which ask
// to be passed on with it.
func licences(dir string) ([]byte, error) {
	listed, err := output(dir, "go", "list", "-buildvcs=false", "-deps", "-tags", tags,
		"-f", "{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}", "./cmd/sbx")
	if err != nil {
		return nil, err
	}
	text := []byte("Besides these modules, sbx holds Go's standard library (under the same terms as\n" +
		"golang.org/x/sys below), SQLite (public domain) and the C library of the machine\nthat built it.\n")
	for _, line := range slices.Compact(slices.Sorted(strings.Lines(listed))) {
		module, moduleDir, _ := strings.Cut(strings.TrimSpace(line), " ")
		found, err := readFiles(os.DirFS(moduleDir), "LICEN[CS]E*", "COPYING*", "NOTICE*")
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			return nil, fmt.Errorf("module %s has no licence file", module)
		}
		for _, f := range found {
			text = fmt.Appendf(text, "\n==== %s: %s\n\n%s", module, f.name, f.data)
		}
	}
	return text, nil
}

// readFiles reads the files that match, and those in the directories that match.
func readFiles(root fs.FS, patterns ...string) ([]file, error) {
	var files []file
	read := func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasPrefix(entry.Name(), ".") {
			return err
		}
		data, err := fs.ReadFile(root, name)
		files = append(files, file{name, plain, data})
		return err
	}
	for _, pattern := range patterns {
		names, err := fs.Glob(root, pattern)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			if err := fs.WalkDir(root, name, read); err != nil {
				return nil, err
			}
		}
	}
	return files, nil
}
