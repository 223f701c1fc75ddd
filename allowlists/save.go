package allowlists

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"sbx/internal/hint"
	"sbx/internal/text/textfile"
	"sbx/internal/text/units"
)

// Edit calls change on the list called name in dir, which need not exist, and
// saves the result atomically unless change fails. A lock keeps edits of one
// list apart, across processes. A list that is broken is left alone.
func Edit(dir, name string, change func(*Editor) error) error {
	origin, err := editableOrigin(dir, name)
	if err != nil {
		return err
	}
	dirStamp := stampOf(dir) // before the lock file changes it
	lock, err := lockList(origin.File)
	if err != nil {
		return err
	}
	defer lock.Unlock()
	old, err := awaitSettled(origin.File, dirStamp)
	if err != nil {
		return err
	}
	e, err := newEditor(old.raw, old.err == nil, origin)
	if err != nil {
		return err
	}
	before := e.text
	if err := change(e); err != nil || e.text == before {
		return err
	}
	raw := []byte(e.text)
	if len(raw) > maxFileSize {
		return hint.With(fmt.Errorf("%s would be larger than the limit of %s", origin.File, units.Bytes(maxFileSize)), "split it into several lists")
	}
	if stampOf(origin.File) != old.stamp {
		return hint.With(fmt.Errorf("another program saved %s during the edit", origin.File), "run the command again")
	}
	return writeFailure(lock.replace(raw), origin.File)
}

// Preview is [Edit] without saving, locking or creating anything. It returns
// the text that change started from, and the text that it left.
func Preview(dir, name string, change func(*Editor) error) (before, after string, err error) {
	origin, err := editableOrigin(dir, name)
	if err != nil {
		return "", "", err
	}
	raw, err := readFile(origin.File)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", "", err
	}
	e, err := newEditor(raw, err == nil, origin)
	if err != nil {
		return "", "", err
	}
	before = e.text
	if err := change(e); err != nil {
		return "", "", err
	}
	return before, e.text, nil
}

// NewEditor returns an Editor on raw, as if that were the file of the list
// called name in dir. Nothing is saved.
func NewEditor(dir, name string, raw []byte) (*Editor, error) {
	origin, err := editableOrigin(dir, name)
	if err != nil {
		return nil, err
	}
	return newEditor(raw, true, origin)
}

func editableOrigin(dir, name string) (Origin, error) {
	if preset, ok := strings.CutPrefix(name, "@"); ok {
		return Origin{}, hint.With(fmt.Errorf("%q is a preset, which cannot be edited", name),
			fmt.Sprintf("a list called %q starts out with the preset's rules", preset))
	}
	return listOrigin(dir, name)
}

func newEditor(raw []byte, exists bool, origin Origin) (*Editor, error) {
	text, err := textfile.Decode(raw)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", filepath.Base(origin.File), err)
	}
	if !exists && isPreset(origin.List) { // the name meant the preset until now
		text = fmt.Sprintf("%s = [%s]\n", keyInclude, quote("@"+origin.List))
	}
	l, err := parseList(text, origin)
	return &Editor{text, l}, err
}

// awaitSettled waits until another program has finished saving the file. Watchers
// apply a signed edit at once, so it must not start from half a file. A missing
// file is waited for if its directory has just changed, since an editor may have
// moved it aside to save it.
func awaitSettled(path string, dirStamp stamp) (fileContent, error) {
	for start := time.Now(); time.Since(start) < writerTimeout; time.Sleep(recheckInterval) {
		s := readContent(path)
		if errors.Is(s.err, fs.ErrNotExist) {
			if !dirStamp.within(settleTime, time.Now()) {
				return s, nil
			}
		} else if s.err != nil || s.signed || !s.stamp.within(settleTime, time.Now()) && !hasWriter(path) {
			return s, s.err
		}
	}
	return fileContent{}, unsettled(path)
}
