package git

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"sbx/internal/text/textfile"
)

const (
	maxConfigSize   = 4 << 20
	maxIncludeDepth = 10 // git's own limit
)

// A setting is one line of a config file. Its key is as `git config --list`
// prints it.
type setting struct{ key, value string }

// splitKey returns the parts of a key. Only the subsection can hold dots.
func splitKey(key string) (section, subsection, name string) {
	section, name, _ = strings.Cut(key, ".")
	if i := strings.LastIndexByte(name, '.'); i >= 0 {
		return section, name[:i], name[i+1:]
	}
	return section, "", name
}

// A configReader follows includes, and remembers every file that it tried.
type configReader struct {
	home    string
	applies func(condition, dir string) bool // for includeIf, in a file in dir
	files   []string
}

func (r *configReader) read(file string, depth int) ([]setting, error) {
	if depth > maxIncludeDepth || len(r.files) > maxDirs {
		return nil, errors.New(file + ": too many included files")
	}
	r.files = append(r.files, file)
	text, err := readFile(file)
	if err != nil {
		return nil, err
	}
	var settings []setting
	for _, s := range parseConfig(text) {
		settings = append(settings, s)
		condition, conditional := strings.CutPrefix(s.key, "includeif.")
		condition, named := strings.CutSuffix(condition, ".path")
		dir := filepath.Dir(file)
		if s.value != "" && (s.key == "include.path" || conditional && named && r.applies(condition, dir)) {
			included, err := r.read(absolute(s.value, dir, r.home), depth+1)
			if err != nil {
				return nil, err
			}
			settings = append(settings, included...)
		}
	}
	return settings, nil
}

// readFile returns "" if there is no regular file at path.
func readFile(path string) (string, error) {
	info, err := os.Stat(path)
	if isAbsent(err) || err == nil && !info.Mode().IsRegular() {
		return "", nil
	}
	data, err := textfile.Read(path, maxConfigSize)
	return string(data), err
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP)
}

// absolute does not clean: ".." after a symlink is for the file system to decide.
func absolute(path, dir, home string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return home + "/" + rest
	}
	if filepath.IsAbs(path) {
		return path
	}
	return dir + "/" + path
}

// parseConfig reads git's config syntax. It skips what it cannot read, where
// git would stop, so it finds at least the settings that git does.
func parseConfig(text string) []setting {
	text = strings.ReplaceAll(string(textfile.ToUTF8([]byte(text))), "\r\n", "\n")
	var settings []setting
	for section := ""; ; {
		switch text = strings.TrimLeft(text, " \t\r\n"); {
		case text == "":
			return settings
		case text[0] == '[':
			section, text = cutSection(text[1:])
		case text[0] == '#' || text[0] == ';':
			_, text, _ = strings.Cut(text, "\n")
		default:
			end := strings.IndexAny(text+"\n", "= \t\n")
			s := setting{key: section + "." + strings.ToLower(text[:end]), value: "true"}
			if text = strings.TrimLeft(text[end:], " \t"); strings.HasPrefix(text, "=") {
				s.value, text = cutValue(text[1:])
			}
			settings = append(settings, s)
		}
	}
}

// cutSection reads `name]` or `name "subsection"]`.
func cutSection(text string) (section, rest string) {
	end := strings.IndexAny(text+"\n", "] \t\n")
	section, text = strings.ToLower(text[:end]), strings.TrimLeft(text[end:], " \t")
	if strings.HasPrefix(text, `"`) {
		sub, i := []byte{'.'}, 1
		for ; i < len(text) && text[i] != '"' && text[i] != '\n'; i++ {
			if text[i] == '\\' && i+1 < len(text) {
				i++
			}
			sub = append(sub, text[i])
		}
		section, text = section+string(sub), strings.TrimPrefix(text[i:], `"`)
	}
	return section, strings.TrimPrefix(text, "]")
}

func cutValue(text string) (value, rest string) {
	var b []byte
	quoted, keep := false, 0 // keep is the length without unquoted white space at the end
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\n' || !quoted && (c == '#' || c == ';'):
			_, rest, _ = strings.Cut(text[i:], "\n")
			return string(b[:keep]), rest
		case !quoted && (c == ' ' || c == '\t' || c == '\r'):
			if len(b) > 0 {
				b = append(b, c)
			}
			continue
		case c == '"':
			quoted = !quoted
		case c == '\\' && i+1 < len(text):
			i++
			if j := strings.IndexByte("ntb", text[i]); j >= 0 {
				b = append(b, "\n\t\b"[j])
			} else if text[i] != '\n' {
				b = append(b, text[i])
			}
		default:
			b = append(b, c)
		}
		keep = len(b)
	}
	return string(b[:keep]), ""
}

// quote escapes text that stands between double quotes.
var quote = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// formatConfig is the reverse of parseConfig.
func formatConfig(settings []setting) []byte {
	var text []byte
	for _, s := range settings {
		section, subsection, name := splitKey(s.key)
		if subsection != "" {
			section += ` "` + quote.Replace(subsection) + `"`
		}
		text = fmt.Appendf(text, "[%s]\n\t%s = \"%s\"\n", section, name, quote.Replace(s.value))
	}
	return text
}

// last returns the value that counts for key, or "".
func last(settings []setting, key string) string {
	value := ""
	for _, s := range settings {
		if s.key == key {
			value = s.value
		}
	}
	return value
}

func isTrue(value string) bool {
	return slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(value))
}

// RemoteURLs returns the URL of each remote in the text of a config file. It
// follows no include.
func RemoteURLs(config string) (urls []string) {
	for _, s := range parseConfig(config) {
		if strings.HasPrefix(s.key, "remote.") && strings.HasSuffix(s.key, ".url") {
			urls = append(urls, s.value)
		}
	}
	return urls
}
