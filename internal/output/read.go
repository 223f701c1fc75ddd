package output

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"sbx/internal/text/lazy"
	"sbx/internal/text/printable"
	"sbx/internal/text/units"
)

// Read returns the output in dir from an offset on, as text that is safe for a
// terminal, and the offset at which to go on. While the run is live, the start of a
// character or of an escape sequence is left for the next call.
func Read(dir string, from int64, live bool) (text string, next int64, err error) {
	starts, err := parts(dir)
	var all strings.Builder
	var pending []byte
	for i, start := range starts {
		if i+1 < len(starts) && starts[i+1] <= from {
			continue
		}
		data, readErr := readFrom(filepath.Join(dir, strconv.FormatInt(start, 10)), max(from-start, 0))
		if err = errors.Join(err, readErr); len(data) == 0 {
			continue
		}
		if start > from {
			fmt.Fprintf(&all, "%s\n[sbx: %s left out here]\n", plain(pending), units.Bytes(start-from))
			pending, from = nil, start
		}
		pending, from = append(pending, data...), from+int64(len(data))
	}
	if live {
		n := unfinished(pending)
		pending, from = pending[:len(pending)-n], from-int64(n)
	}
	return all.String() + plain(pending), from, err
}

// Message returns the agent's last message, which is not escaped, or "".
func Message(dir string) string {
	text, _ := os.ReadFile(filepath.Join(dir, messageFile)) // then there is none
	return string(text)
}

func parts(dir string) (starts []int64, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if start, err := strconv.ParseInt(entry.Name(), 10, 64); err == nil {
			starts = append(starts, start)
		}
	}
	slices.Sort(starts)
	return starts, err
}

func readFrom(part string, offset int64) ([]byte, error) {
	f, err := os.Open(part)
	if errors.Is(err, fs.ErrNotExist) { // the writer has just dropped it
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.NewSectionReader(f, offset, HeadSize))
}

var (
	// escapes are those that set colours, modes, the cursor or a title.
	escapes     = lazy.Regexp(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\a\x1b\n]*(\a|\x1b\\)|[()][0-B]|[78=>M])`)
	escapeStart = lazy.Regexp(`(\x1b(\[[0-?]*[ -/]*|[()])?|\r+)$`)
	lineEnds    = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n")
)

// plain drops what only steers a terminal, and spells out any other control character.
// A line that was written over stays.
func plain(data []byte) string {
	return printable.Text(lineEnds.Replace(escapes().ReplaceAllLiteralString(string(data), "")))
}

// unfinished returns how many of the last bytes may be completed by later ones.
func unfinished(data []byte) int {
	end := data[max(len(data)-32, 0):]
	for n := 1; n < utf8.UTFMax && n <= len(end); n++ {
		if last := end[len(end)-n:]; utf8.RuneStart(last[0]) && !utf8.FullRune(last) {
			return n
		}
	}
	return len(escapeStart().Find(end))
}
