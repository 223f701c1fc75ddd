//go:build linux

package main

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/dev/testnet"
)

// These rows are whole commands that users wait for, in sbx as it is by default and without it.

const withoutSbx = "without sbx"

// A work is a command, and what each of its turns needs.
type work struct {
	title   string
	target  float64
	env     []string
	command func(dir string) ([]string, error) // dir is a new repository
	makes   string                             // a file that it leaves there
}

func (l *testbed) workRow(w work) ([]line, error) {
	h, err := l.newHome(hostRules + `, "` + registryOrigin + `"`)
	if err != nil {
		return nil, err
	}
	timed := func(name string, via route) candidate {
		return candidate{name, func() ([]float64, error) {
			dir, err := l.newRepository(smallProject)
			defer os.RemoveAll(dir)
			args, argsErr := w.command(dir)
			if err = cmp.Or(err, argsErr); err != nil {
				return nil, err
			}
			p, err := via(args...)
			if err != nil {
				return nil, err
			}
			p.cmd.Env = slices.Concat(p.cmd.Env, l.network.Env(), w.env)
			sample, err := timeIn(name, dir, func() (*exec.Cmd, error) { return p.cmd, nil }).sample()
			_, statErr := os.Stat(filepath.Join(dir, w.makes))
			return sample, cmp.Or(err, statErr)
		}}
	}
	candidates := []candidate{timed(sbx, l.viaHome(h)), timed(withoutSbx, l.direct)}
	if _, err := l.compare(1, candidates...); err != nil { // which makes the log, and warms the caches
		return nil, err
	}
	m, err := l.compare(l.rounds, candidates...)
	if err != nil {
		return nil, err
	}
	return m.beside(w.title+", ms", sbx, baseline{withoutSbx, atMost(w.target)}), nil
}

func notMeasured(title, lacking string) []line {
	return []line{{title, 2: "it needs " + lacking, 5: "not measured"}}
}

// claudeRow never takes the client from PATH, which may hold somebody's login.
func (l *testbed) claudeRow() ([]line, error) {
	const title = "`claude -p` with one tool call"
	claude, err := exec.LookPath(filepath.Join(testnet.Tools(), "node_modules", ".bin", "claude"))
	if err != nil {
		return notMeasured(title, "`.ci/run install`"), nil //nolint:nilerr // the table says so
	}
	return l.workRow(work{title, 1.15, []string{"ANTHROPIC_API_KEY=made-up-key"}, func(string) ([]string, error) {
		return []string{claude, "-p", "bash: echo done >done.txt", "--dangerously-skip-permissions"}, nil
	}, "done.txt"})
}

const (
	registryOrigin = host + ":7003"
	npmPackages    = 200
)

func (l *testbed) npmRow() ([]line, error) {
	title := fmt.Sprintf("`npm install` of %d packages", npmPackages)
	if _, err := exec.LookPath("npm"); err != nil {
		return notMeasured(title, "npm"), nil
	}
	listener, err := testnet.Listen(strings.Replace(registryOrigin, host, testnet.AddrA.String(), 1))
	if err != nil {
		return nil, err
	}
	routes, wanted := http.NewServeMux(), map[string]string{}
	for i := range npmPackages {
		name := fmt.Sprint("package-", i)
		wanted[name] = "1.0.0"
		addPackage(routes, name)
	}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: routes}}
	server.StartTLS()
	defer server.Close()
	manifest, _ := json.Marshal(map[string]any{"dependencies": wanted})
	return l.workRow(work{title, 1.1, nil, func(dir string) ([]string, error) {
		return []string{
			"npm", "install", "--registry", "https://" + registryOrigin, "--strict-ssl=false", "--no-audit", "--no-update-notifier",
			"--cache", "~/.npm-" + filepath.Base(dir), // an empty one
		}, os.WriteFile(filepath.Join(dir, "package.json"), manifest, 0o600)
	}, fmt.Sprintf("node_modules/package-%d/package.json", npmPackages-1)})
}

// addPackage serves one of 20 files.
func addPackage(routes *http.ServeMux, name string) {
	var archive bytes.Buffer
	compressed := gzip.NewWriter(&archive)
	files, manifest := tar.NewWriter(compressed), fmt.Sprintf(`"name":%q,"version":"1.0.0"`, name)
	for i := range 20 {
		file, text := fmt.Sprint(i, ".js"), strings.Repeat("// "+name+page, 60+i)
		if i == 0 {
			file, text = "package.json", "{"+manifest+"}"
		}
		_ = files.WriteHeader(&tar.Header{Name: "package/" + file, Mode: 0o644, Size: int64(len(text))}) // a Buffer takes all
		_, _ = files.Write([]byte(text))
	}
	_, _ = files.Close(), compressed.Close()
	sum := sha512.Sum512(archive.Bytes())
	routes.HandleFunc("/"+name+".tgz", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(archive.Bytes()) })
	routes.HandleFunc("/"+name, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"name":%q,"dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{%s,"dist":{"tarball":"https://%s/%[1]s.tgz","integrity":"sha512-%[4]s"}}}}`,
			name, manifest, registryOrigin, base64.StdEncoding.EncodeToString(sum[:]))
	})
}

func (l *testbed) cloneRow() ([]line, error) {
	const address = "https://" + host + "/git/hello.git"
	const push = `git clone -q "$0" large; cd large; head -c 100000000 /dev/urandom | split -a 3 -b 100000
git add .; git commit -qm Large; git -c http.postBuffer=200m push -q; cd ..; rm -rf large`
	cmd := l.command("sh", "-ec", push, address)
	cmd.Env = append(cmd.Env, l.network.Env()...)
	if err := complete(cmd); err != nil {
		return nil, err
	}
	return l.workRow(work{"`git clone` of 100 MB into the project", 1.1, nil, func(string) ([]string, error) {
		return []string{"git", "clone", "-q", address}, nil
	}, "hello/xaaa"})
}
