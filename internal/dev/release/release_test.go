package main

import (
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	urfave "github.com/urfave/cli/v2"

	"sbx/internal/cli"
	"sbx/internal/dev/testnet"
)

var example = source{version: "1.2.0-rc.1", time: time.Unix(1767225600, 0).UTC(), maintainer: "Ada <ada@a.test>"}

// run runs a program in dir, and returns all that it printed.
func run(t *testing.T, dir, name string, args ...string) string {
	t.Helper()
	cmd := exec.Command(testnet.Program(t, name), args...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", name, args, err, out)
	}
	return string(out)
}

func write(t *testing.T, dir string, files ...file) {
	t.Helper()
	for _, f := range below(dir, files) {
		if err := os.MkdirAll(filepath.Dir(f.name), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(f.name, f.data, f.mode); err != nil {
			t.Fatal(err)
		}
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func TestVersionsRise(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	git := func(args ...string) {
		run(t, dir, "git", append([]string{"-c", "user.name=Ada", "-c", "user.email=ada@a.test"}, args...)...)
	}
	commit := func(day string) {
		t.Setenv("GIT_COMMITTER_DATE", "2026-01-"+day+"T01:00:00+01:00")
		git("commit", "--allow-empty", "-m", day)
	}
	previous := "0"
	expect := func(pattern string) {
		t.Helper()
		src, err := readSource(dir)
		if ok, _ := filepath.Match(pattern, src.version); err != nil || !ok {
			t.Fatalf("version %q, %v; want %s", src.version, err, pattern)
		}
		run(t, dir, "dpkg", "--compare-versions", previous, "lt", src.debianVersion())
		previous = src.debianVersion()
	}
	git("init")
	commit("01")
	git("tag", "very-old")
	expect("0.0.0+git20260101000000.????????????")
	commit("02")
	expect("0.0.0+git20260102000000.????????????")
	git("tag", "v1.9.0-rc.1")
	expect("1.9.0-rc.1")
	commit("03")
	expect("1.9.0-rc.1+git20260103000000.????????????")
	git("tag", "-a", "-m", "release", "v1.9.0")
	expect("1.9.0")
	commit("04")
	git("tag", "v1.10.0")
	expect("1.10.0")
	write(t, dir, file{"new.go", plain, nil})
	expect("1.10.0+git20260104000000.????????????.dirty")
}

func TestSystemToolsReadThePackages(t *testing.T) {
	built := product{binary: []byte("odd"), docs: []file{{"LICENSE", plain, []byte("terms\n")}, {"docs/a.md", plain, nil}}}
	built.guests = []file{{"sbx-linux-amd64", program, []byte("other")}, {"sbx-linux-arm64", program, []byte("own")}}
	files, err := pack(example, built, "arm64")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	write(t, dir, files...)
	const deb, top = "sbx_1.2.0~rc.1_arm64.deb", "sbx-1.2.0-rc.1-linux-arm64"
	contains(t, run(t, dir, "sha256sum", "--check", "SHA256SUMS"), deb, top+".tar.gz", "sbx-linux-amd64: OK", "sbx-linux-arm64: OK")
	contains(t, run(t, dir, "dpkg-deb", "--field", deb), "Version: 1.2.0~rc.1\n", "Architecture: arm64\n")

	t.Setenv("TZ", "UTC")
	for _, listing := range []string{run(t, dir, "dpkg-deb", "--contents", deb), run(t, dir, "tar", "-tvf", top+".tar.gz")} {
		contains(t, listing, "/bin/sbx\n", "/man1/sbx.1.gz\n", "/doc/sbx/docs/a.md\n", "/lib/sbx/sbx-linux-amd64\n", "/lib/sbx/sbx-linux-arm64\n")
		for line := range strings.Lines(listing) {
			contains(t, line, " root/root ", " 2026-01-01 00:00 ")
		}
	}
	run(t, dir, "dpkg-deb", "--raw-extract", deb, "root")
	run(t, dir+"/root", "md5sum", "--check", "DEBIAN/md5sums")
	contains(t, run(t, dir, "cat", "root/usr/share/sbx/apparmor/sbx"), `profile sbx "/usr/bin/sbx" `)
	contains(t, run(t, dir, "tar", "-xOf", top+".tar.gz", top+"/share/sbx/apparmor/sbx"), `profile sbx "/usr/local/bin/sbx" `)

	again, err := pack(example, built, "arm64")
	if last := len(files) - 1; err != nil || !bytes.Equal(again[last].data, files[last].data) {
		t.Errorf("a second packing differs: %v", err)
	}
}

func TestReferenceLinksOnlyToWhatIsShipped(t *testing.T) {
	docs, err := readFiles(os.DirFS("../../.."), docFiles...)
	if err != nil {
		t.Fatal(err)
	}
	outside := regexp.MustCompile(`\]\(\.\./\.\./([^)#]+)`)
	for _, page := range docs {
		for _, link := range outside.FindAllStringSubmatch(string(page.data), -1) {
			if !slices.ContainsFunc(docs, func(f file) bool { return strings.HasPrefix(f.name, link[1]) }) {
				t.Errorf("%s links to %s", page.name, link[1])
			}
		}
	}
}

func TestManual(t *testing.T) {
	app := cli.App()
	const awkward = `.so /etc/passwd \fB 'a' "b" ~/c`
	app.Commands = append(app.Commands,
		&urfave.Command{Name: "later", Usage: "come later", Description: awkward},
		&urfave.Command{Name: "unlisted", Hidden: true})
	dir := t.TempDir()
	write(t, dir, file{"sbx.1", plain, manual(app, example)})
	if warnings := run(t, dir, "groff", "-man", "-Tutf8", "-ww", "-z", "sbx.1"); warnings != "" {
		t.Error(warnings)
	}
	text := run(t, dir, "groff", "-man", "-Tascii", "-P-cbou", "sbx.1")
	contains(t, text, "sbx allow add ", "--ttl ", "--allow RULE\n", "sbx later\n", "Come later.", awkward)
	if strings.Contains(text, "sbx unlisted") || strings.Contains(text, "--words") {
		t.Error("the page shows what is hidden")
	}
}

// The scripts run on a scratch directory, with stand-ins for AppArmor's programs: the
// real ones would change the kernel of the machine.
func TestMaintainerScripts(t *testing.T) {
	const active, fine = "etc/apparmor.d/sbx", "exit 0"
	for _, c := range []struct {
		name, parser, enabled, before string
		installed, calls              string
	}{
		{"AppArmor 4", fine, fine, "", "ours", "--skip-kernel-load --replace --remove"},
		{"AppArmor 3", "exit 1", fine, "", "", "--skip-kernel-load"},
		{"turned off", fine, "exit 1", "", "ours", "--skip-kernel-load"},
		{"the kernel refuses", `[ "$1" = --skip-kernel-load ]`, fine, "", "ours", "--skip-kernel-load --replace --remove"},
		{"somebody's own profile", fine, fine, "theirs", "theirs", "--skip-kernel-load"},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := t.TempDir()
			rooted := func(script []byte) []byte { return bytes.ReplaceAll(script, []byte("=$DPKG_ROOT"), []byte("=.")) }
			write(t, dir, file{"postinst", plain, rooted(postinst)}, file{"prerm", plain, rooted(prerm)},
				file{"usr/share/sbx/apparmor/sbx", plain, []byte("ours")}, file{"etc/apparmor.d/other", plain, nil},
				file{"bin/apparmor_parser", program, []byte("#!/bin/sh\necho $1 >>calls\n" + c.parser)},
				file{"bin/aa-enabled", program, []byte("#!/bin/sh\n" + c.enabled)})
			if c.before != "" {
				write(t, dir, file{active, plain, []byte(c.before)})
			}
			t.Setenv("PATH", dir+"/bin:"+os.Getenv("PATH"))
			expect := func(name, want string) {
				t.Helper()
				data, _ := fs.ReadFile(os.DirFS(dir), name)
				if got := strings.Join(strings.Fields(string(data)), " "); got != want {
					t.Errorf("%s holds %q, want %q", name, got, want)
				}
			}
			run(t, dir, "sh", "postinst", "configure")
			expect(active, c.installed)
			run(t, dir, "sh", "prerm", "remove")
			expect(active, c.before)
			expect("calls", c.calls)
		})
	}
}
