// Package toolconfig carries the settings of package managers and version managers
// into a sandbox, with placeholders for their credentials. It turns data into data,
// and mounts and writes nothing.
//
// tools.go is the table of all that is particular to a tool. [Load] reads each file
// and variable that it names as a flat list of settings, and judge.go decides on each.
package toolconfig

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/text/textfile"
)

// Host is all that Load may read.
type Host struct {
	Home    string
	Above   []string          // directories between the home and the project
	Environ map[string]string // the host's variables
	Given   map[string]string // those that the user passes; they are left alone

	ReadFile func(path string) ([]byte, error)

	// Shown reports whether the user lets the sandbox read a file as it is.
	Shown func(path string) bool

	// Tainted reports whether a sandbox may have written a file. Such a file gets none
	// of the host's variables or files, and names no host for another file's login.
	Tainted func(path string) bool

	// Conceal returns what is to stand for a credential, and whether that is a new placeholder.
	Conceal func(value string) (substitute string, isNew bool)
}

// Settings are what the tools get inside.
type Settings struct {
	Files map[string][]byte // by their paths inside
	Env   map[string]string
	Netrc []byte // the registries' part of ~/.netrc

	Logins        []Login
	Registries    []Registry
	Authorities   []string            // files of CAs that the settings name
	AuthoritiesOf map[string][]string // those of them that count for each registry's host
	References    []Reference         // other paths that they name
	Differences   []string            // from outside, in words
}

// A Login is a registry's credential, for which the settings have a placeholder.
type Login struct {
	Source             string // a file or a variable, for messages
	File               string // the path of that file
	Value, Placeholder string
	Hosts              []string // as rules spell them
}

// A Registry is a host from which the user's own settings have a tool fetch packages.
type Registry struct {
	Host   string // as a rule spells it
	Preset string // of the projects that need it
	Source string
}

// A Reference is a path in a setting that no sandbox could write.
type Reference struct{ Setting, Path string }

// A source is a file of settings, or one variable.
type source struct {
	name         string // for messages
	path, inside string // the file's, on the host and in the sandbox; "" for a variable
	trusted      bool
	shown        bool // the sandbox reads it as it is, so it only names registries
	settings     []*setting
	encode       func() ([]byte, error)
}

// A loader fills Settings.
type loader struct {
	Settings
	Host
	netrcHosts, gitHosts []string
}

// Load reads the settings of every tool. What cannot come in is among the Differences.
func Load(host Host) Settings {
	l := &loader{Host: host}
	l.Files, l.Env, l.AuthoritiesOf = map[string][]byte{}, map[string]string{}, map[string][]string{}
	for i := range tools {
		t := &tools[i]
		sources := slices.Concat(l.readFiles(t), l.readVariables(t))
		if len(sources) > 0 {
			j := newJudge(l, t)
			j.survey(sources)
			sources = slices.DeleteFunc(sources, func(s *source) bool { return s.shown })
			j.clean(sources)
			l.write(sources)
			maps.Copy(l.Env, t.inside)
		}
	}
	l.loadNetrc()
	return l.Settings
}

func (l *loader) differencef(format string, args ...any) {
	l.Differences = append(l.Differences, fmt.Sprintf(format, args...))
}

func (l *loader) readFiles(t *tool) (sources []*source) {
	for _, f := range t.files {
		for path, inside := range l.placesOf(f) {
			if s := l.readFile(path, inside, f.format); s != nil {
				sources = append(sources, s)
			}
		}
	}
	return sources
}

// placesOf yields each path of a file on the host, with the one that it has inside.
func (l *loader) placesOf(f file) iter.Seq2[string, string] {
	return func(yield func(path, inside string) bool) {
		place, inside := locate(l.Home, l.Environ, f.path, f.moved...), filepath.Join(l.Home, f.path)
		if f.installed || strings.Contains(f.path, "*") {
			paths, _ := filepath.Glob(place)
			for _, path := range paths {
				at := filepath.Join(filepath.Dir(inside), filepath.Base(path))
				if f.installed {
					at = path
				}
				if path != l.Home && !yield(path, at) {
					return
				}
			}
			return
		}
		if !yield(place, inside) || !f.above {
			return
		}
		for _, dir := range l.Above {
			if path := filepath.Join(dir, f.path); !yield(path, path) {
				return
			}
		}
	}
}

// readFile returns nil for a file that does not exist, or has to stay outside.
func (l *loader) readFile(path, inside string, parse format) *source {
	raw, err := l.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) || err == nil && len(raw) == 0:
		return nil
	case l.Shown(path) && path != inside && err == nil:
		l.Files[inside] = raw // the variable that moved it is not passed
	}
	s := &source{name: path, path: path, inside: inside, shown: l.Shown(path), trusted: !l.Tainted(path)}
	if rest, ok := strings.CutPrefix(path, l.Home+"/"); ok {
		s.name = "~/" + rest
	}
	if err == nil {
		s.settings, s.encode, err = parse(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(textfile.ToUTF8(raw))))
	}
	if err == nil {
		return s
	} else if !s.shown {
		l.differencef("%s stays outside: %v; to show it as it is, add --read %s", s.name, err, path)
	}
	return nil
}

func (l *loader) readVariables(t *tool) (sources []*source) {
	for _, pattern := range t.variables {
		prefix, isPrefix := strings.CutSuffix(pattern, "*")
		for name, value := range l.Environ {
			key, ok := strings.CutPrefix(name, prefix)
			if _, given := l.Given[name]; !ok || given || !isPrefix && key != "" || slices.Contains(t.rootVars, name) {
				continue
			}
			if !isPrefix {
				key = name
			}
			sources = append(sources, &source{name: name, trusted: true, settings: []*setting{{key: key, name: key, value: value}}})
		}
	}
	slices.SortFunc(sources, func(a, b *source) int { return strings.Compare(a.name, b.name) })
	return sources
}

func (l *loader) write(sources []*source) {
	for _, s := range sources {
		if s.inside == "" {
			if !s.settings[0].removed {
				l.Env[s.name] = s.settings[0].value
			}
		} else if text, err := s.encode(); err != nil {
			l.differencef("%s stays outside: %v; to show it as it is, add --read %[1]s", s.name, err)
		} else {
			l.Files[s.inside] = text
		}
	}
}
