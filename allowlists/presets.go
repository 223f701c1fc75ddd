package allowlists

import (
	"embed"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"sbx/internal/hint"
)

//go:embed presets/*.toml
var presetFiles embed.FS

// Presets returns the names of the built-in lists, sorted and without "@".
func Presets() []string {
	entries, _ := presetFiles.ReadDir("presets") // embedded, so it is there
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = strings.TrimSuffix(e.Name(), listExtension)
	}
	slices.Sort(names)
	return names
}

func isPreset(name string) bool {
	_, err := fs.Stat(presetFiles, "presets/"+name+listExtension)
	return err == nil
}

func readPreset(name string) (*List, error) {
	text, err := presetFiles.ReadFile("presets/" + name + listExtension)
	if err != nil {
		return nil, hint.With(fmt.Errorf("there is no preset %q", name), "the presets are: "+strings.Join(Presets(), ", "))
	}
	return ParseList(string(text), Origin{List: "@" + name})
}
