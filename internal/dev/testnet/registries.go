package testnet

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
)

// A file is one member of a package's archive.
type file struct{ name, text string }

// addRegistries serves one package, greeting 1.0.0, for each package manager.
func addRegistries(mux *http.ServeMux) error {
	addMaven(mux)
	return errors.Join(addNPM(mux, "greeting", ""), addNPM(mux, "@corp/greeting", `"postinstall":"touch $INIT_CWD/script-ran"`),
		addPython(mux), addCargo(mux), addGo(mux))
}

// registryToken is what the origin demands under a name that starts with "corp.".
const registryToken = "made-up/registry+token"

func isPrivate(r *http.Request) bool { return strings.HasPrefix(r.Host, "corp.") }

func demandToken(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isPrivate(r) && token(r) != registryToken && r.Header.Get("Authorization") != registryToken {
			w.Header().Set("WWW-Authenticate", `Basic realm="registry"`)
			http.Error(w, "no valid token", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func addGo(mux *http.ServeMux) error {
	const base, module = "/go/a.test/greeting/@v/", "module a.test/greeting\n"
	archive, err := zipFile(file{"a.test/greeting@v1.0.0/go.mod", module})
	mux.Handle(base+"v1.0.0.zip", download(archive))
	mux.Handle(base+"v1.0.0.mod", download([]byte(module)))
	mux.Handle(base+"v1.0.0.info", download([]byte(`{"Version":"v1.0.0"}`)))
	return err
}

func addNPM(mux *http.ServeMux, name, scripts string) error {
	path, manifest := "/npm/"+name+"/-/greeting-1.0.0.tgz", `"name":"`+name+`","version":"1.0.0","scripts":{`+scripts+`}`
	archive, err := tarball(file{"package/package.json", "{" + manifest + "}"}, file{"package/index.js", `module.exports = "hello from npm"`})
	sum := sha512.Sum512(archive)
	mux.Handle(path, download(archive))
	mux.Handle("/npm/"+url.PathEscape(name), index("application/json", `{"name":"`+name+`","dist-tags":{"latest":"1.0.0"},
		"time":{"1.0.0":"2020-01-01T00:00:00Z"},"versions":{"1.0.0":{`+manifest+`,
		"dist":{"tarball":"SITE`+path+`","integrity":"sha512-`+base64.StdEncoding.EncodeToString(sum[:])+`"}}}}`))
	return err
}

func addPython(mux *http.ServeMux) error {
	const name, info = "greeting-1.0.0-py3-none-any.whl", "greeting-1.0.0.dist-info/"
	archive, err := zipFile(
		file{"greeting.py", "text = 'hello from pip'\n"},
		file{info + "METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0.0\n"},
		file{info + "WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"},
		file{info + "RECORD", "greeting.py,,\n" + info + "METADATA,,\n" + info + "WHEEL,,\n" + info + "RECORD,,\n"},
	)
	mux.Handle("/python/"+name, download(archive))
	mux.Handle("/python/greeting/", index("text/html",
		fmt.Sprintf(`<!DOCTYPE html><a href="SITE/python/%s#sha256=%x">%[1]s</a>`, name, sha256.Sum256(archive))))
	return err
}

// addCargo serves a sparse index.
func addCargo(mux *http.ServeMux) error {
	archive, err := tarball(
		file{"greeting-1.0.0/Cargo.toml", "[package]\nname = \"greeting\"\nversion = \"1.0.0\"\nedition = \"2021\"\n"},
		file{"greeting-1.0.0/src/lib.rs", `pub const TEXT: &str = "hello from cargo";`},
	)
	mux.Handle("/cargo/crates/greeting/1.0.0/download", download(archive))
	mux.HandleFunc("/cargo/config.json", func(w http.ResponseWriter, r *http.Request) {
		index("application/json", fmt.Sprintf(`{"dl":"SITE/cargo/crates","auth-required":%v}`, isPrivate(r)))(w, r)
	})
	mux.Handle("/cargo/gr/ee/greeting", index("text/plain",
		fmt.Sprintf(`{"name":"greeting","vers":"1.0.0","deps":[],"features":{},"yanked":false,"cksum":"%x"}`, sha256.Sum256(archive))))
	return err
}

// addMaven serves a parent project, which Maven fetches without any plugin.
func addMaven(mux *http.ServeMux) {
	const path = "/maven/test/greeting/1.0.0/greeting-1.0.0.pom"
	pom := []byte(`<project><modelVersion>4.0.0</modelVersion><packaging>pom</packaging>
		<groupId>test</groupId><artifactId>greeting</artifactId><version>1.0.0</version>
		<properties><greeting>hello from maven</greeting></properties></project>`)
	mux.Handle(path, download(pom))
	mux.Handle(path+".sha1", download(fmt.Appendf(nil, "%x", sha1.Sum(pom))))
}

// index serves text with SITE replaced by the base URL that the client asked for.
func index(contentType, text string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", contentType)
		fmt.Fprintln(w, strings.ReplaceAll(text, "SITE/", baseURL(r)+"/"))
	}
}

// download serves an archive that clients may keep in their caches.
func download(archive []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Cache-Control", "public, max-age=86400")
		_, _ = w.Write(archive) // the client reports a short download
	}
}

func tarball(files ...file) ([]byte, error) {
	var buf bytes.Buffer
	compressed := gzip.NewWriter(&buf)
	archive := tar.NewWriter(compressed)
	for _, f := range files {
		if err := archive.WriteHeader(&tar.Header{Name: f.name, Mode: 0o644, Size: int64(len(f.text))}); err != nil {
			return nil, err
		}
		if _, err := io.WriteString(archive, f.text); err != nil {
			return nil, err
		}
	}
	err := errors.Join(archive.Close(), compressed.Close())
	return buf.Bytes(), err
}

func zipFile(files ...file) ([]byte, error) {
	var buf bytes.Buffer
	archive := zip.NewWriter(&buf)
	for _, f := range files {
		w, err := archive.Create(f.name)
		if err != nil {
			return nil, err
		}
		if _, err := io.WriteString(w, f.text); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return buf.Bytes(), err
}
