package gateway

import (
	"fmt"
	"io"
	"math"
	"os"
	"strings"

	"sbx/allowlists"
)

// A fakeIPFile lists the names that a sandbox has fake addresses for, one a line.
// The run holds the file and the service writes it, so the list outlives a
// service, and the next one gives no address a second meaning.
type fakeIPFile struct {
	file *os.File
	end  int64 // of the last whole line
}

// read leaves out a line that was cut short: its address was never given out.
func (f *fakeIPFile) read() (names []allowlists.Target, err error) {
	raw, err := io.ReadAll(io.NewSectionReader(f.file, 0, math.MaxInt64))
	if err != nil {
		return nil, fmt.Errorf("read the run's stand-in addresses: %w", err)
	}
	for line := range strings.Lines(string(raw)) {
		host, whole := strings.CutSuffix(line, "\n")
		if !whole {
			break
		}
		name, err := allowlists.ParseName(host)
		if err != nil {
			return nil, fmt.Errorf("read the run's stand-in addresses: %w", err)
		}
		names, f.end = append(names, name), f.end+int64(len(line))
	}
	return names, nil
}

// add must come after read.
func (f *fakeIPFile) add(name allowlists.Target) error {
	n, err := f.file.WriteAt([]byte(name.Host()+"\n"), f.end)
	if err == nil {
		f.end += int64(n)
	}
	return err
}
