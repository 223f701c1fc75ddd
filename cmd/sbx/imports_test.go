package main

import (
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// leaves may be imported by any package, and import only each other.
var leaves = []string{"internal/atomicfile", "internal/hint", "internal/mountinfo", "internal/printable", "internal/rebuildable", "internal/textfile", "internal/tomlfile", "internal/units"}

// imports lists what else of ours each package may import.
var imports = map[string][]string{
	"allowlists":       nil,
	"proxy":            {"allowlists", "internal/attach"},
	"launcher":         {"internal/attach"},
	"internal/attach":  nil,
	"internal/audit":   {"allowlists"},
	"internal/config":  {"allowlists"},
	"internal/agent":   nil,
	"internal/advice":  {"allowlists"},
	"cmd/sbx":          {"internal/cli", "launcher"},
	"internal/testnet": nil,
}

// layers holds the other packages, from the bottom up. Each may import those of
// the layers below it.
var layers = [][]string{
	{"allowlists", "proxy", "launcher", "internal/attach", "internal/audit", "internal/config", "internal/agent", "internal/advice"},
	{"internal/beacon", "internal/git", "internal/protect", "internal/listedit", "internal/trust"},
	{"internal/plan", "internal/headless"},
	{"internal/ask", "internal/secret", "internal/plan/apply", "internal/plan/show"},
	{"internal/service", "internal/worklog"},
	{"internal/notify"},
	{"internal/run"},
	{"internal/fork/repo", "internal/fork/github"},
	{"internal/review", "internal/tighten", "internal/importer", "internal/starter", "internal/plan/stage", "internal/doctor", "internal/demo"},
	{"internal/plan/desk", "internal/fork/box"},
	{"internal/plan/inbox", "internal/fork"},
	{"internal/flow/policy"},
	{"internal/flow/handoff"},
	{"internal/flow/recipe"},
	{"internal/flow/site"},
	{"internal/flow/turn"},
	{"internal/flow"},
	{"internal/web/access"},
	{"internal/web"},
	{"internal/cli"},
	{"internal/testnet"},
	{"internal/bench", "internal/release"},
}

func mayImport(pkg string) (allowed []string, known bool) {
	if more, ok := imports[pkg]; ok || slices.Contains(leaves, pkg) {
		return slices.Concat(leaves, more), true
	}
	for i, layer := range layers {
		if slices.Contains(layer, pkg) {
			return slices.Concat(leaves, slices.Concat(layers[:i]...)), true
		}
	}
	return nil, false
}

// TestImports reads the files of every platform. Tests may import what they like.
func TestImports(t *testing.T) {
	checked := 0
	err := fs.WalkDir(os.DirFS(repository), ".", func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && file != "." && (entry.Name() == "testdata" || entry.Name()[0] == '.'):
			return fs.SkipDir
		case !strings.HasSuffix(file, ".go") || strings.HasSuffix(file, "_test.go"):
			return nil
		}
		allowed, known := mayImport(path.Dir(file))
		if !known {
			t.Errorf("%s: give the package a place in this test's tables", file)
			return nil
		}
		syntax, err := parser.ParseFile(token.NewFileSet(), filepath.Join(repository, file), nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range syntax.Imports {
			name, _ := strconv.Unquote(spec.Path.Value)
			if ours, ok := strings.CutPrefix(name, "sbx/"); ok {
				checked++
				if !slices.Contains(allowed, ours) {
					t.Errorf("%s may not import %s", file, ours)
				}
			}
		}
		return nil
	})
	if err != nil || checked == 0 {
		t.Fatalf("checked %d imports: %v", checked, err)
	}
}

// TestArchitecturePage checks that the page's table has every package once, and
// below all that it may import.
func TestArchitecturePage(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(repository, "docs", "architecture.md"))
	if err != nil {
		t.Fatal(err)
	}
	var above []string
	for line := range strings.Lines(string(page)) {
		cell, ok := strings.CutPrefix(line, "| `")
		if !ok {
			continue
		}
		cell, _, _ = strings.Cut(cell, "` |")
		row := strings.Split(cell, "`, `")
		for i, name := range row {
			if _, known := mayImport(name); !known {
				row[i] = "internal/" + name
			}
			allowed, known := mayImport(row[i])
			if !known || slices.Contains(above, row[i]) {
				t.Errorf("%s is unknown, or listed twice", name)
			}
			for _, other := range allowed {
				if !slices.Contains(above, other) && !slices.Contains(leaves, other) {
					t.Errorf("%s may import %s, which is not above it", name, other)
				}
			}
		}
		above = append(above, row...)
	}
	for _, pkg := range slices.Concat(leaves, slices.Concat(layers...), slices.Collect(maps.Keys(imports))) {
		if !slices.Contains(above, pkg) {
			t.Errorf("%s is missing", pkg)
		}
	}
}
