package secrets

import (
	"io"
	"strings"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
)

func TestScrubDecodesWhatWasNotAskedFor(t *testing.T) {
	checkCoding(t, "br", func(w io.Writer) io.WriteCloser { return brotli.NewWriter(w) })
	checkCoding(t, "zstd", func(w io.Writer) io.WriteCloser { return must(zstd.NewWriter(w)) })
}

func TestScrubBoundsTheZstdWindow(t *testing.T) {
	for window, fits := range map[string]bool{"\x68": true, "\x90": false} { // 8 and 256 MiB
		frame := "\x28\xb5\x2f\xfd\x00" + window + "\x09\x00\x00x"
		if _, err := io.ReadAll(must(scrubbedBody(setWith(testValue), "zstd", strings.NewReader(frame)))); (err == nil) != fits {
			t.Errorf("window %q: got %v", window, err)
		}
	}
}
