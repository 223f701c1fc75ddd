package inbox

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"sbx/internal/audit"
	"sbx/internal/plan"
	"sbx/internal/plan/store"
	"sbx/internal/text/textfile"
	"sbx/internal/text/units"
)

// The limits of one inbox.
const (
	maxFiles = 100      // taken in all
	maxSize  = 16 << 20 // of a file
	maxNames = 10_000   // looked at in one pass

	// A file that is not JSON gets this long to become so.
	settleTime = 2 * time.Second
)

var errNotRegular = errors.New("it is not a regular file")

// A collector makes one pass over one inbox. Its caller holds the lock on the inboxes.
//
// A file is first renamed out of the sandbox's reach, to a numbered slot. That
// number is the key of its submission, so a pass that follows a killed one
// submits it again and gets the same plan.
type collector struct {
	dir    inboxDir
	submit func(io.Reader, store.Origin) (store.Record, error)
	aside  string // the directory for what is refused
	run    audit.RunID
	ended  bool // nothing writes to drop/ any more

	origin store.Origin
	fresh  []Result // of this pass
}

func (c *collector) collect() (err error) {
	if c.origin, err = c.dir.origin(); err != nil {
		return err
	}
	c.origin.Run = c.run
	slots, err := os.ReadDir(c.dir.taken())
	if err != nil {
		return err
	}
	for _, slot := range slots {
		if err := c.process(slot.Name()); err != nil {
			return err
		}
	}

	if err := os.Chmod(c.dir.drop(), 0o700); err != nil { // the sandbox may have locked us out
		return err
	}
	entries, err := list(c.dir.drop(), maxNames)
	if err != nil {
		return err
	}
	taken := len(slots)
	for _, entry := range plansFirst(entries) {
		if !c.ended && !isPlanName(entry.Name()) {
			break
		}
		if taken >= maxFiles {
			return c.overflow()
		}
		if !c.ended && !c.ready(entry) {
			continue
		}
		taken++
		if err := c.take(entry.Name(), slotName(taken)); err != nil {
			return err
		}
	}
	return nil
}

func slotName(n int) string { return fmt.Sprintf("%03d", n) }

func isPlanName(name string) bool { return strings.EqualFold(filepath.Ext(name), ".json") }

// plansFirst keeps scratch files from using up the limit.
func plansFirst(entries []fs.DirEntry) []fs.DirEntry {
	var plans, others []fs.DirEntry
	for _, entry := range entries {
		if isPlanName(entry.Name()) {
			plans = append(plans, entry)
		} else {
			others = append(others, entry)
		}
	}
	return append(plans, others...)
}

// ready reports whether a running sandbox is done with a file. No part of a JSON
// object is valid by itself, so a file that breaks off is left to its writer.
func (c *collector) ready(entry fs.DirEntry) bool {
	info, err := entry.Info()
	if err != nil || info.IsDir() {
		return false
	}
	if !info.Mode().IsRegular() || info.Size() > maxSize {
		return true
	}
	data, err := read(filepath.Join(c.dir.drop(), entry.Name()), maxSize)
	if err == nil {
		err = json.NewDecoder(bytes.NewReader(textfile.ToUTF8(data))).Decode(new(json.RawMessage))
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return false
	}
	return err == nil || time.Since(info.ModTime()).Abs() > settleTime
}

func (c *collector) take(name, slot string) error {
	dir := filepath.Join(c.dir.taken(), slot)
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	switch err := os.Rename(filepath.Join(c.dir.drop(), name), filepath.Join(dir, name)); {
	case errors.Is(err, fs.ErrPermission) && c.ended: // a read-only directory cannot be moved
		return c.record(slot, c.refusal(slot, name, errNotRegular.Error()))
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission): // the sandbox got in between
		return nil
	case err != nil:
		return err
	}
	return c.process(slot)
}

// process submits the file in a slot, or sets it aside. It can be repeated after
// a kill at any point: the file goes last.
func (c *collector) process(slot string) error {
	entries, err := os.ReadDir(filepath.Join(c.dir.taken(), slot))
	if err != nil || len(entries) == 0 {
		return err
	}
	entry := entries[0]
	path := filepath.Join(c.dir.taken(), slot, entry.Name())
	result, err := c.dir.result(slot)
	if errors.Is(err, fs.ErrNotExist) {
		if result, err = c.submitFile(slot, path, entry); err == nil {
			err = c.record(slot, result)
		}
	}
	switch {
	case err != nil:
		return err
	case entry.IsDir(): // goes with the inbox
		return nil
	case result.Plan == "" && worthKeeping(entry):
		return os.Rename(path, strings.TrimSuffix(result.ReasonFile, reasonSuffix)+".json")
	}
	return os.Remove(path)
}

func worthKeeping(entry fs.DirEntry) bool {
	info, err := entry.Info()
	return err == nil && info.Mode().IsRegular() && info.Size() <= maxSize
}

// submitFile submits a file, or refuses it in the result. It returns an error only for
// a failure that the file did not cause.
func (c *collector) submitFile(slot, path string, entry fs.DirEntry) (Result, error) {
	refuse := func(reasons ...string) (Result, error) { return c.refusal(slot, entry.Name(), reasons...), nil }
	if !entry.Type().IsRegular() {
		return refuse(errNotRegular.Error())
	}
	if err := os.Chmod(path, 0o600); err != nil {
		return Result{}, err
	}
	if !isPlanName(entry.Name()) {
		return refuse("its name does not end in .json")
	}
	// The sandbox may still have the file open, so only this copy counts.
	data, err := read(path, maxSize+1)
	if err != nil {
		return Result{}, err
	}
	if len(data) > maxSize {
		return refuse("it is larger than " + units.Bytes(maxSize))
	}
	origin := c.origin
	origin.Key = filepath.Base(string(c.dir)) + "-" + slot
	record, err := c.submit(bytes.NewReader(data), origin)
	if problems, ok := errors.AsType[plan.Problems](err); ok {
		return refuse(reasons(problems)...)
	}
	return Result{Name: entry.Name(), Plan: record.ID}, err
}

// overflow says once that the inbox is full.
func (c *collector) overflow() error {
	slot := slotName(maxFiles + 1)
	if _, err := c.dir.result(slot); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return c.record(slot, c.refusal(slot, "further files", fmt.Sprintf("an inbox takes %d files, and discards the rest", maxFiles)))
}
