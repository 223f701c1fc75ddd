package worklog

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
)

// End returns up to limit bytes from the end of a log, and whether there is more before
// them. One that does not exist is empty.
func End(path string, limit int64) (text []byte, cut bool, err error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, false, err
	}
	start := max(0, info.Size()-limit)
	text, err = io.ReadAll(io.NewSectionReader(file, start, limit))
	if _, lines, _ := bytes.Cut(text, []byte("\n")); start > 0 && len(lines) > 0 {
		text = lines // the first has lost its beginning
	}
	return text, start > 0, err
}
