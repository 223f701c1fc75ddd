package statefile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// A NewerError is a record in a format that this sbx does not know yet.
type NewerError struct {
	Path    string
	Version int
}

func (e *NewerError) Error() string {
	return fmt.Sprintf("%s has format %d, from a newer sbx", e.Path, e.Version)
}

// ErrDamaged is the error for a record that is not the JSON that it should be.
var ErrDamaged = errors.New("damaged")

// ReadJSON reads the record at path. It returns a *NewerError if the record's
// "version" member, in any case, is above newest.
func ReadJSON[T any](path string, newest int) (record T, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return record, err
	}
	var header struct{ Version int }
	if json.Unmarshal(data, &header) == nil && header.Version > newest {
		return record, &NewerError{path, header.Version}
	}
	if err := json.Unmarshal(data, &record); err != nil {
		return record, fmt.Errorf("%s is %w: %w", path, ErrDamaged, err)
	}
	return record, nil
}

// WriteJSON replaces the record at path, and makes its directory if need be.
// Only the user can read either.
func WriteJSON[T any](path string, record T) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // a json.RawMessage must read back as it was
	if err := encoder.Encode(record); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return Write(path, text.Bytes(), 0o600)
}

// Escape quotes s as Go does, since JSON would lose bytes that are not UTF-8.
func Escape(s string) string {
	quoted := strconv.Quote(s)
	return quoted[1 : len(quoted)-1]
}

// Unescape is the reverse of Escape.
func Unescape(s string) string {
	if plain, err := strconv.Unquote(`"` + s + `"`); err == nil {
		return plain
	}
	return s
}

// A Dir is a directory of JSON records, each with an ID. T must have a
// "version" member, which the caller sets.
type Dir[T any] struct {
	Path    string
	Version int // the newest format that Get accepts
	// Name, if set, gives each record a directory, and the record is ID/Name.
	// Otherwise it is ID.json.
	Name string
}

// File returns the path of a record.
func (d Dir[T]) File(id string) string {
	if d.Name == "" {
		return filepath.Join(d.Path, id+".json")
	}
	return filepath.Join(d.Path, id, d.Name)
}

// New reserves a free ID by making its directory. The Dir must have a Name.
func (d Dir[T]) New() (id string, err error) {
	if err := os.MkdirAll(d.Path, 0o700); err != nil {
		return "", err
	}
	for range 100 {
		id = NewLongID()
		if err = os.Mkdir(filepath.Join(d.Path, id), 0o700); !errors.Is(err, fs.ErrExist) {
			break
		}
	}
	return id, err
}

// Get reads a record, as ReadJSON does. The ID may come from a user: one that
// no record could have is fs.ErrNotExist too.
func (d Dir[T]) Get(id string) (record T, err error) {
	if !isID(id) {
		return record, &fs.PathError{Op: "open", Path: d.File(id), Err: fs.ErrNotExist}
	}
	return ReadJSON[T](d.File(id), d.Version)
}

// Put replaces a record.
func (d Dir[T]) Put(id string, record T) error { return WriteJSON(d.File(id), record) }

// List returns the IDs in sorted order, and none if the Dir has not been made.
// A record that is being made or removed may be listed although Get cannot find it.
func (d Dir[T]) List() (ids []string, err error) {
	entries, err := os.ReadDir(d.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		id, isRecord := entry.Name(), entry.IsDir()
		if d.Name == "" {
			id, isRecord = strings.CutSuffix(id, ".json")
		}
		if isRecord && isID(id) {
			ids = append(ids, id)
		}
	}
	return ids, err
}

func isID(s string) bool { return s != "" && len(s) <= 128 && !strings.ContainsAny(s, "./\x00") }
