package agent

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"sbx/internal/hint"
	"sbx/internal/secret"
	"sbx/internal/text/textfile"
)

// pathFromEnv returns the path that a variable of the host names, or fallback.
func (b *builder) pathFromEnv(variable, fallback string) string {
	if dir := b.host.Environ[variable]; dir != "" {
		return b.resolve(dir)
	}
	return fallback
}

// tainted reports whether the project, or some sandbox, may have written a file.
func (b *builder) tainted(file string) bool {
	rel, err := filepath.Rel(b.host.Project, file)
	return err == nil && filepath.IsLocal(rel) || b.host.Tainted != nil && b.host.Tainted(file)
}

// resolve makes a path absolute as the agent would, from its working directory.
func (b *builder) resolve(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(b.host.Project, path)
}

// read returns a file as UTF-8, or nothing if it does not exist.
func (b *builder) read(path string) ([]byte, error) {
	raw, err := b.host.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	text, err := textfile.Decode(raw)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return []byte(text), nil
}

func (b *builder) list(dir string) []string {
	if b.host.ListDir == nil {
		return nil
	}
	return b.host.ListDir(dir)
}

// load reads a file of the user's. One that does not exist is empty.
func (b *builder) load(path string, parse func([]byte) (document, error)) (document, error) {
	text, err := b.read(path)
	if err != nil {
		return nil, err
	}
	doc, err := parse(text)
	if err != nil {
		return nil, hint.With(fmt.Errorf("%s: %w", path, err),
			"mend the file or move it away: sbx must read it to keep its credentials out of the sandbox")
	}
	return doc, nil
}

// loadOrEmpty reads a JSON file that can only change the API. A sandbox may have
// written it, so one that is broken or refused counts as empty and stops nothing.
func (b *builder) loadOrEmpty(path string) document {
	doc, _ := b.load(path, parseJSON)
	return doc
}

// copyFiles copies the named text files of dir to the directory named by inside.
func (b *builder) copyFiles(inside, dir string, names ...string) {
	for _, name := range names {
		if text, err := b.read(filepath.Join(dir, name)); err != nil {
			b.differencef("%s is left out: %v", name, err)
		} else if len(text) > 0 {
			b.Files[filepath.Join(inside, name)] = []byte(secret.RedactKeys(string(text)))
		}
	}
}

func (b *builder) showDirs(inside, dir string, names ...string) {
	for _, name := range names {
		b.Dirs[filepath.Join(inside, name)] = filepath.Join(dir, name)
	}
}

// instruct adds sbx's instructions to the copy of a file of the user's.
func (b *builder) instruct(name string) {
	if own := b.Files[name]; b.host.Instructions != "" {
		b.Files[name] = bytes.TrimLeft(slices.Concat(own, []byte("\n\n"+b.host.Instructions)), "\n")
	}
}
