package rules

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"sbx/allowlists"
	"sbx/internal/config"
	"sbx/internal/rules/advice"
)

// Lists returns the names of the user's lists. The default one comes first,
// whether it exists or not.
func Lists(paths config.Paths) ([]string, error) {
	names := []string{allowlists.DefaultList}
	files, err := os.ReadDir(paths.Lists())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return names, err
	}
	for _, file := range files {
		name, isList := strings.CutSuffix(file.Name(), ".toml")
		if !isList || name == allowlists.DefaultList || strings.HasPrefix(name, ".") {
			continue
		}
		if isRegular(listFile(paths, name)) {
			names = append(names, name)
		}
	}
	return names, nil
}

// Version returns a string that changes with any list. It hashes their text,
// since two edits in a row may leave the same modification time.
func Version(paths config.Paths) (string, error) {
	names, err := Lists(paths)
	sum := sha256.New()
	for _, name := range names {
		if file := listFile(paths, name); isRegular(file) {
			text, err := os.ReadFile(file) // whoever loads the list reports an error
			fmt.Fprintf(sum, "%q %v %x\n", name, err, sha256.Sum256(text))
		}
	}
	return string(sum.Sum(nil)), err
}

func listFile(paths config.Paths, name string) string {
	return filepath.Join(paths.Lists(), name+".toml")
}

func isRegular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// ListForAnyFolder returns a list as a command must name it wherever it is typed.
func ListForAnyFolder(paths config.Paths, name string) advice.List {
	settings, _ := config.Load(paths.File()) // whatever needs them reports that
	return advice.NamedList(name, settings.BindsFolders())
}
