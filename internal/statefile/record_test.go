package statefile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

type counter struct {
	Version int `json:"version"`
	Count   int `json:"count"`
}

func TestNewID(t *testing.T) {
	if id := NewID(5); !regexp.MustCompile(`^([a-z][2-9]){2}[a-z]$`).MatchString(id) {
		t.Errorf("NewID(5) = %q", id)
	}
}

func TestLongIDsUseEveryCharacterInEveryPlace(t *testing.T) {
	seen := map[[2]int]bool{}
	for range 5000 {
		id := NewLongID()
		if !IsLongID(id) {
			t.Fatalf("NewLongID() = %q", id)
		}
		for place, c := range id {
			seen[[2]int{place, int(c)}] = true
		}
	}
	if len(seen) != 6*31 {
		t.Errorf("saw %d pairs of a place and a character", len(seen))
	}
}

func TestDir(t *testing.T) {
	d := Dir[counter]{Path: filepath.Join(t.TempDir(), "records"), Version: 1, Name: "record.json"}
	if ids, err := d.List(); ids != nil || err != nil {
		t.Errorf("before the first record: %v, %v", ids, err)
	}
	id, err := d.New()
	if err = errors.Join(err, d.Put(id, counter{Version: 1, Count: 8}), os.Mkdir(filepath.Join(d.Path, ".drafts"), 0o700)); err != nil {
		t.Fatal(err)
	}
	if c, err := d.Get(id); c.Count != 8 || err != nil {
		t.Errorf("Get() = %v, %v", c, err)
	}
	if ids, err := d.List(); !slices.Equal(ids, []string{id}) || err != nil {
		t.Errorf("List() = %v, %v", ids, err)
	}
	for _, id := range []string{"", "other", "../records/" + id, "a\x00", strings.Repeat("a", 300)} {
		if _, err := d.Get(id); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("Get(%q): %v", id, err)
		}
	}
}

func TestUnreadableRecords(t *testing.T) {
	d := Dir[counter]{Path: t.TempDir(), Version: 1}
	if err := errors.Join(
		Write(d.File("newer"), []byte(`{"Version": 2, "count": "many"}`), 0o600),
		Write(d.File("cut"), []byte(`{"version": 1,`), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	_, err := d.Get("newer")
	if newer, ok := errors.AsType[*NewerError](err); !ok || newer.Version != 2 {
		t.Errorf("a newer record: %v", err)
	}
	if _, err := d.Get("cut"); !errors.Is(err, ErrDamaged) {
		t.Errorf("a damaged record: %v", err)
	}
}
