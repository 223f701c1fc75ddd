package allowlists

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"sbx/internal/hint"
	"sbx/internal/text/units"
)

// EditList gives change the list called name in dir, which need not exist, and
// atomically saves the text that it returns. Watchers apply that at once. A lock
// keeps edits of one list apart, across processes. A broken list is left alone.
func EditList(dir, name string, change func(*List) (text string, err error)) error {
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
	l, err := editableList(old.raw, old.err == nil, origin)
	if err != nil {
		return err
	}
	text, err := change(l)
	if err != nil || text == l.Text {
		return err
	}
	raw := []byte(text)
	if len(raw) > maxFileSize {
		return hint.With(fmt.Errorf("%s would be larger than the limit of %s", origin.File, units.Bytes(maxFileSize)), "split it into several lists")
	}
	if stampOf(origin.File) != old.stamp {
		return hint.With(fmt.Errorf("another program saved %s during the edit", origin.File), "run the command again")
	}
	return writeFailure(lock.replace(raw), origin.File)
}

// ReadList returns the list that [EditList] would start from. It neither locks
// nor creates anything.
func ReadList(dir, name string) (*List, error) {
	origin, err := editableOrigin(dir, name)
	if err != nil {
		return nil, err
	}
	raw, err := readFile(origin.File)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return editableList(raw, err == nil, origin)
}

func editableList(raw []byte, exists bool, origin Origin) (*List, error) {
	if !exists && isPreset(origin.List) { // the name meant the preset until now
		raw = fmt.Appendf(nil, "%s = [\"@%s\"]\n", keyInclude, origin.List)
	}
	return decodeList(raw, origin)
}

func editableOrigin(dir, name string) (Origin, error) {
	if preset, ok := strings.CutPrefix(name, "@"); ok {
		return Origin{}, hint.With(fmt.Errorf("%q is a preset, which cannot be edited", name),
			fmt.Sprintf("a list called %q starts out with the preset's rules", preset))
	}
	return listOrigin(dir, name)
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
