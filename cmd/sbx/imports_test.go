package main

import (
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// layers lists the packages from the bottom up. A package may import the earlier
// entries of its own layer and the layers below. An entry takes in the packages
// in its directory, unless they are entries themselves.
var layers = [][]string{
	{"hint", "text", "hostaddr", "fstree", "statefile", "tomlfile", "attach", "ptyrelay", "git"},
	{"allowlists", "proxy", "launcher"},
	{"config", "taint", "serveaddr", "secret", "audit", "agent", "toolconfig", "protect", "plan", "repo", "snapshot", "output"},
	{"rules", "ask", "notify", "report", "tighten", "importer", "scaffold", "inside", "control"},
	{"sandbox", "gateway", "backend", "guest", "workspace"},
	{"job"},
	{"doctor", "demo", "plan/inbox", "fork", "flow", "last", "undo", "runs", "clean"},
	{"term", "web", "cli", "cmd/sbx", "cmd/sbx-guest"},
}

// entryOf returns the entry of layers that takes in the package in dir, and its
// rank. The tools in internal/dev come after all of them.
func entryOf(dir string) (entry string, rank int) {
	order := append(slices.Concat(layers...), "dev")
	for entry = strings.TrimPrefix(dir, "internal/"); entry != "."; entry = path.Dir(entry) {
		if rank = slices.Index(order, entry); rank >= 0 {
			return entry, rank
		}
	}
	return "", -1
}

// importsByDir returns which of our packages each one imports, on any platform.
// Tests may import what they like.
func importsByDir(t *testing.T) map[string][]string {
	imports := map[string][]string{}
	err := fs.WalkDir(os.DirFS(repository), ".", func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && file != "." && (entry.Name() == "testdata" || entry.Name()[0] == '.'):
			return fs.SkipDir
		case !strings.HasSuffix(file, ".go") || strings.HasSuffix(file, "_test.go"):
			return nil
		}
		syntax, err := parser.ParseFile(token.NewFileSet(), filepath.Join(repository, file), nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		ours := imports[path.Dir(file)]
		for _, spec := range syntax.Imports {
			name, _ := strconv.Unquote(spec.Path.Value)
			if dir, ok := strings.CutPrefix(name, "sbx/"); ok && !slices.Contains(ours, dir) {
				ours = append(ours, dir)
			}
		}
		imports[path.Dir(file)] = ours
		return nil
	})
	if err != nil || len(imports["cmd/sbx"]) == 0 {
		t.Fatalf("found %d packages: %v", len(imports), err)
	}
	return imports
}

func TestImports(t *testing.T) {
	imports, unused := importsByDir(t), slices.Concat(layers...)
	for _, dir := range slices.Sorted(maps.Keys(imports)) {
		entry, rank := entryOf(dir)
		if rank < 0 {
			t.Errorf("%s is in no layer", dir)
			continue
		}
		unused = slices.DeleteFunc(unused, func(name string) bool { return name == entry })
		for _, imported := range imports[dir] {
			// The launcher can be used without the proxy.
			if _, other := entryOf(imported); other > rank || entry == "launcher" && !strings.HasPrefix(imported, "internal/") {
				t.Errorf("%s may not import %s", dir, imported)
			}
		}
	}
	if len(unused) > 0 {
		t.Errorf("the layers name packages that do not exist: %v", unused)
	}
}

// TestArchitecturePage checks the page's table against layers, and that the
// files and functions of its walks exist.
func TestArchitecturePage(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(repository, "docs", "architecture.md"))
	if err != nil {
		t.Fatal(err)
	}
	for i, layer := range layers {
		row := regexp.MustCompile(`(?m)^\| ` + strconv.Itoa(i+1) + ` [a-z ]+\|[^|]*`).FindString(string(page))
		var names []string
		for _, match := range regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(row, -1) {
			names = append(names, match[1])
		}
		if !slices.Equal(names, layer) {
			t.Errorf("layer %d is %v on the page, want %v", i+1, names, layer)
		}
	}
	links := regexp.MustCompile("\\]\\(\\.\\./([^)]+\\.go)\\)(?: `(\\w+)`)?").FindAllStringSubmatch(string(page), -1)
	if len(links) == 0 {
		t.Error("the page links to no Go file")
	}
	for _, link := range links {
		file, name := link[1], link[2]
		source, err := os.ReadFile(filepath.Join(repository, file))
		if err != nil {
			t.Error(err)
		} else if name != "" && !regexp.MustCompile(`(?m)^(func|type) (\(.*?\) )?`+name+`\b`).Match(source) {
			t.Errorf("%s does not declare %s", file, name)
		}
	}
}
