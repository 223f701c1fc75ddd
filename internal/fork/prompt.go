package fork

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"sbx/internal/agent/headless"
	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/text/textfile"
	"sbx/internal/text/units"
)

// readPrompt returns the text of the file that given names, or else given.
func readPrompt(given string, paths config.Paths) (string, error) {
	if strings.TrimSpace(given) == "" {
		return "", hint.With(errors.New("the prompt is empty"), "give --prompt a text or the name of a file")
	}
	path := paths.Expand(given)
	info, err := os.Stat(path)
	switch {
	case err == nil && !info.IsDir():
		text, err := readPromptFile(path, info)
		if err != nil {
			return "", fmt.Errorf("cannot use the prompt file %q: %w", given, err)
		}
		return text, nil
	case !looksLikeFile(given):
		return given, nil
	case err == nil:
		err = fmt.Errorf("the prompt %q is a folder", given)
	case errors.Is(err, fs.ErrNotExist):
		err = fmt.Errorf("the prompt %q looks like a file, but there is no such file", given)
	}
	return "", hint.With(err, "name a file from the current folder, or write the prompt as a sentence")
}

func readPromptFile(path string, info fs.FileInfo) (string, error) {
	read := textfile.Read
	if info.Mode().Type() == fs.ModeNamedPipe && strings.HasPrefix(path, "/dev/") { // /dev/stdin, or a shell's <(...)
		read = readPipe
	}
	raw, err := read(path, headless.MaxPrompt)
	if err != nil {
		return "", err
	}
	text, err := textfile.Decode(raw)
	if err != nil {
		return "", err
	}
	if text = strings.TrimSpace(strings.ReplaceAll(text, "\r\n", "\n")); text == "" {
		return "", hint.With(errors.New("it is empty"), "write the task in it")
	}
	return text, nil
}

func readPipe(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	raw, err := io.ReadAll(io.LimitReader(f, limit+1))
	if int64(len(raw)) > limit {
		return nil, fmt.Errorf("it is larger than the limit of %s", units.Bytes(limit))
	}
	return raw, err
}

// looksLikeFile distinguishes a mistyped name, on which every fork would spend money,
// from a prompt that merely mentions a file.
func looksLikeFile(s string) bool {
	if strings.Contains(s, "\n") || strings.Contains(s, "://") {
		return false
	}
	ext := strings.ToLower(strings.TrimPrefix(filepath.Ext(s), "."))
	if !strings.ContainsFunc(s, unicode.IsSpace) {
		// One slash at the start makes a command of the agent's, such as /review.
		return strings.ContainsAny(strings.TrimPrefix(s, "/"), `/\`) || ext != "" && unicode.IsLetter(rune(ext[0]))
	}
	if !slices.Contains([]string{"md", "markdown", "txt", "prompt"}, ext) {
		return false
	}
	if strings.HasPrefix(s, "~/") || strings.HasPrefix(s, "./") || strings.HasPrefix(s, "../") {
		return true
	}
	dir := filepath.Dir(s)
	_, err := os.Stat(dir)
	return err == nil && dir != "." && dir != "/"
}
