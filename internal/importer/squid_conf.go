package importer

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"sbx/internal/hint"
)

const maxSquidFiles = 100

// A squidConf holds the directives that decide which hosts Squid serves.
type squidConf struct {
	*reader
	acls   map[string]*acl
	order  []*acl
	access []accessLine
	files  int // how many were opened
	work   int // how many values were translated
}

// An acl is one of Squid's named access control lists.
type acl struct {
	name, kind string
	at         position
	values     []entry
	unread     error // why a file of its values is missing
	used       bool
}

// An accessLine is an http_access directive.
type accessLine struct {
	action action
	terms  []string // names of acls, with "!" before those that must not match
	at     position
}

func isSquidConf(text string) bool {
	return regexp.MustCompile(`(?m)^[ \t]*(acl|http_access|http_port)[ \t]`).MatchString(text)
}

func (r *reader) readSquid(text string) {
	if !isSquidConf(text) {
		r.notef(r.at(0), "a file of domains does not say whether Squid allows or denies them; they are read as allowed")
		r.readPlain(text)
		return
	}
	c := &squidConf{reader: r, acls: map[string]*acl{}}
	c.parse(r.Name, text)
	if len(c.access) == 0 {
		r.fail(r.at(0), hint.With(errors.New("no http_access line says whether these acls allow or deny"),
			"import the whole squid.conf, or add `http_access allow NAME` or `http_access deny NAME` for each acl"))
	}
	c.translate()
}

// squidLines calls visit with the words of each line, without its comment and
// with its continuations.
func squidLines(file, text string, visit func(position, []string)) {
	word := regexp.MustCompile(`"[^"]*"|\S+`)
	var words []string
	first := 1
	for i, line := range strings.Split(text+"\n", "\n") {
		line, continued := strings.CutSuffix(strings.TrimSpace(line), `\`)
		if strings.HasPrefix(line, "#") {
			continued = len(words) > 0
		}
		more := word.FindAllString(line, -1)
		if end := slices.IndexFunc(more, func(w string) bool { return w[0] == '#' }); end >= 0 {
			more = more[:end]
		}
		if words = append(words, more...); continued {
			continue
		}
		if len(words) > 0 {
			visit(position{file, first}, words)
		}
		words, first = nil, i+2
	}
}

func (c *squidConf) parse(file, text string) {
	squidLines(file, text, func(at position, words []string) {
		switch directive := words[0]; {
		case c.err != nil:
		case directive == "acl" && len(words) >= 3:
			c.define(at, words[1], words[2], words[3:])
		case directive == "http_access" && len(words) >= 3 && (words[1] == "allow" || words[1] == "deny"):
			c.access = append(c.access, accessLine{words[1] == "deny", words[2:], at})
		case directive == "acl", directive == "http_access":
			c.fail(at, hint.With(fmt.Errorf("this %s line is incomplete", directive), "`squid -k parse` checks the file"))
		case directive == "if":
			c.fail(at, hint.With(errors.New("sbx cannot tell which branch of an `if` holds"), "keep only that branch, in a copy of the file"))
		case directive == "include":
			for _, pattern := range words[1:] {
				c.includeFiles(at, strings.Trim(pattern, `"`))
			}
		default:
			c.notef(c.at(0), "directives other than acl and http_access were not imported")
		}
	})
}

func (c *squidConf) define(at position, name, kind string, values []string) {
	a := c.acls[strings.ToLower(name)]
	if a == nil {
		a = &acl{name: name, kind: kind, at: at}
		c.acls[strings.ToLower(name)], c.order = a, append(c.order, a)
	} else if a.kind != kind {
		c.fail(at, hint.With(fmt.Errorf("the acl %.80q has two types", name), "`squid -k parse` checks the file"))
	}
	for _, value := range values {
		switch {
		case value == "-i", value == "+i", value == "-n", value == "--":
		case value[0] != '"':
			a.values = append(a.values, entry{text: value, at: at})
		case a.translatable() || a.kind == "port":
			path := strings.Trim(value, `"`)
			text, err := c.open(path)
			if err != nil {
				a.unread = err
			}
			squidLines(filepath.Base(path), text, func(at position, words []string) {
				for _, word := range words {
					a.values = append(a.values, entry{text: word, at: at})
				}
			})
		}
	}
}

// includeFiles stops the import if it cannot read one, as it may hold a deny.
func (c *squidConf) includeFiles(at position, pattern string) {
	name, err := c.local(pattern)
	names := []string{name}
	if err == nil && strings.ContainsAny(name, "*?[") {
		names, err = fs.Glob(os.DirFS(c.Dir), name)
	}
	for _, name := range names {
		var text string
		if err == nil {
			text, err = c.open(name)
		}
		c.parse(name, text)
	}
	if err != nil {
		c.fail(at, hint.With(fmt.Errorf("the included file may hold a deny: %w", err),
			"put its lines in place of the include, in a copy of the file"))
	}
}

// local returns path relative to the imported file's directory. No other is read,
// so that a file from elsewhere cannot draw on the user's own.
func (c *squidConf) local(path string) (string, error) {
	name := strings.TrimPrefix(filepath.Clean(path), c.Dir+"/")
	if c.Dir == "" || !filepath.IsLocal(name) {
		return "", fmt.Errorf("%.200q is not read, because it is outside the folder of the imported file", path)
	}
	return name, nil
}

func (c *squidConf) open(path string) (string, error) {
	name, err := c.local(path)
	if err != nil {
		return "", err
	}
	if c.files++; c.files > maxSquidFiles {
		return "", fmt.Errorf("more files are named than the limit of %d", maxSquidFiles)
	}
	root, err := os.OpenRoot(c.Dir)
	if err != nil {
		return "", err
	}
	defer root.Close()
	f, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return "", fmt.Errorf("%.200q is not a regular file", path)
	}
	text, err := c.decode(f)
	if err != nil {
		c.fail(position{file: name}, err)
	}
	return text, err
}
