package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"syscall"

	"sbx/internal/hint"
	"sbx/internal/plan"
	"sbx/internal/statefile"
)

const formatVersion = 1

// stored is the form of every JSON file of the store but plan.json.
type stored[T any] struct {
	Version int `json:"version"`
	Data    T   `json:"data"`
}

func writeStored[T any](file string, data T) error {
	record := stored[T]{formatVersion, data}
	err := statefile.WriteJSON(file, record)
	if isFull(err) && overwrite(file, record) == nil {
		return nil
	}
	return err
}

func readStored[T any](file string) (T, error) {
	record, err := statefile.ReadJSON[stored[T]](file, formatVersion)
	if _, newer := errors.AsType[*statefile.NewerError](err); newer {
		err = hint.With(err, "upgrade sbx")
	}
	return record.Data, err
}

func isFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

// overwrite replaces a JSON file within the blocks that it has, for a full disk.
func overwrite(file string, record any) error {
	raw, err := json.Marshal(record)
	if err != nil {
		return err
	}
	f, err := os.OpenFile(file, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	// It grows first, by white space, so that running out of space leaves it whole.
	spaces := func(n int64) []byte { return bytes.Repeat([]byte{' '}, int(max(n, 0))) }
	growth := int64(len(raw)) - info.Size()
	if _, err := f.WriteAt(spaces(growth), info.Size()); err != nil {
		return err
	}
	if _, err := f.WriteAt(append(raw, spaces(-growth)...), 0); err != nil {
		return err
	}
	return f.Sync()
}

func (r Record) mapStrings(convert func(string) string) Record {
	for _, s := range []*string{&r.Root, &r.Description, &r.Reason, &r.LeftOutDir, &r.Origin.Root, &r.Origin.Key} {
		*s = convert(*s)
	}
	for _, paths := range []*[]string{&r.Origin.Hidden, &r.Origin.Protected} {
		*paths = slices.Clone(*paths)
		for i, s := range *paths {
			(*paths)[i] = convert(s)
		}
	}
	return r
}

func mapPaths(base plan.Base, convert func(string) string) plan.Base {
	converted := make(plan.Base, len(base))
	for path, stamp := range base {
		converted[convert(path)] = stamp
	}
	return converted
}
