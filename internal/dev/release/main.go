// Release builds a static sbx for this machine's architecture, and packs it as a
// tarball and a Debian package. It also builds the guests that --on brings to other machines:
//
//	go run ./internal/dev/release [-o DIR]
//
// One commit gives the same bytes wherever the Go and C toolchains are the same.
package main

import (
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"sbx/internal/hint"
	"sbx/internal/statefile"
)

func main() {
	out := flag.String("o", "", "write to `DIR` (default .dist in the checkout)")
	trimpath := flag.Bool("trimpath", true, "keep this machine's paths out of the binary; false reuses the cache of ordinary builds")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := release(*out, *trimpath); err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		if advice := hint.Of(err); advice != "" {
			fmt.Fprintln(os.Stderr, "release: hint:", advice)
		}
		os.Exit(1)
	}
}

func release(out string, trimpath bool) error {
	if runtime.GOOS != "linux" {
		return errors.New("a release is built on Linux")
	}
	root, err := output(".", "go", "list", "-m", "-f", "{{.Dir}}", "sbx")
	if err != nil {
		return hint.With(err, "run this in a checkout of sbx")
	}
	src, err := readSource(strings.TrimSpace(root))
	if err != nil {
		return hint.With(err, "the version comes from git, so build from a clone")
	}
	if out == "" {
		out = filepath.Join(src.dir, ".dist")
	}
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	built, err := build(src, trimpath)
	if err != nil {
		return err
	}
	files, err := pack(src, built, runtime.GOARCH)
	if err != nil {
		return err
	}
	for _, f := range files {
		path := filepath.Join(out, f.name)
		if err := statefile.Write(path, f.data, f.mode); err != nil {
			return err
		}
		fmt.Println(path)
	}
	return nil
}

// pack returns the files that are published, with their checksums last.
func pack(src source, built product, arch string) ([]file, error) {
	name := fmt.Sprintf("sbx-%s-linux-%s", src.version, arch)
	tarball, err := tarGzip(below(name, built.layout(tarballPrefix)), src.time)
	if err != nil {
		return nil, err
	}
	deb, err := debianPackage(src, built, arch)
	if err != nil {
		return nil, err
	}
	files := append([]file{{name, program, built.binary}, {name + ".tar.gz", plain, tarball}, deb}, built.guests...)
	var sums []byte
	for _, f := range files {
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(f.data), f.name)
	}
	return append(files, file{"SHA256SUMS", plain, sums}), nil
}

// output runs a command in dir and returns what it printed.
func output(dir, name string, args ...string) (string, error) {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w", name, args[0], err)
	}
	return string(out), nil
}
