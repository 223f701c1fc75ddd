package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sbx/internal/hint"
)

func TestLogTable(t *testing.T) {
	const day = 24 * time.Hour
	for text, want := range map[string]struct {
		log Log
		err string
	}{
		"":                           {log: Log{90 * day, 2 << 30}},
		"[log]\nkeep = '2w'":         {log: Log{14 * day, 2 << 30}},
		"[log]\nmax_size = '500M'":   {log: Log{90 * day, 500 << 20}},
		"[log]\nkeep = '3m'":         {err: `config.toml:2: keep: "3m" is less than a day`},
		"[log]\nkeep = 90":           {err: "config.toml:2: keep: "},
		"[log]\nmax-size = 500":      {err: "write it with a unit"},
		"[log]\nmax-size = 'plenty'": {err: "config.toml:2: max-size: "},
		"[log]\ndays = 3":            {err: "the keys of [log] are: keep, max-size"},
	} {
		file := filepath.Join(t.TempDir(), "config.toml")
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		switch c, err := Load(file); {
		case err != nil && (want.err == "" || !strings.Contains(err.Error()+hint.Of(err), want.err)):
			t.Errorf("%q: got the error %v, want %+v", text, err, want)
		case err == nil && c.Log != want.log:
			t.Errorf("%q: got %+v, want %+v", text, c.Log, want)
		}
	}
}
