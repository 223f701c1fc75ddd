package audit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"sbx/internal/hint"
)

// The files of a log, by what they add to its path.
const (
	mainFile = ""
	walFile  = "-wal"
	shmFile  = "-shm"
)

// files notices when a file that a connection has open is deleted or
// replaced. It never opens one: closing it would drop SQLite's locks.
type files struct {
	path  string
	known map[string]fs.FileInfo
}

func (f *files) remember(file string) error {
	info, err := os.Stat(f.path + file)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	if f.known == nil {
		f.known = map[string]fs.FileInfo{}
	}
	f.known[file] = info
	return nil
}

// isAt reports whether path leads to the file that was remembered.
func (f *files) isAt(file, path string) bool {
	info, err := os.Stat(path)
	return err == nil && os.SameFile(info, f.known[file])
}

func (f *files) inPlace(file string) bool { return f.isAt(file, f.path+file) }

func (f *files) walSize() int64 {
	info, err := os.Stat(f.path + walFile)
	if err != nil {
		return 0
	}
	return info.Size()
}

// A goneError says what became of a file.
type goneError struct{ path, event string }

func (e goneError) Error() string { return fmt.Sprintf("%s was %s while in use", e.path, e.event) }

// check fails if the log is no longer at its path. SQLite would go on committing
// to a file that nobody can read.
func (f *files) check() error {
	for _, file := range [...]string{mainFile, walFile, shmFile} {
		known := f.known[file]
		if known == nil {
			continue
		}
		var event string
		switch info, err := os.Stat(f.path + file); {
		case errors.Is(err, fs.ErrNotExist):
			event = "deleted or moved"
		case err != nil:
			return err
		case !os.SameFile(info, known):
			event = "replaced"
		case file != mainFile:
			continue
		case info.Size() == 0:
			event = "emptied"
		case info.Size() != known.Size() || !info.ModTime().Equal(known.ModTime()): // by a checkpoint, as a rule
			if err := checkHeader(f.path); err != nil {
				return err
			}
			f.known[file] = info
			continue
		default:
			continue
		}
		return hint.With(goneError{f.path + file, event}, "try again")
	}
	return nil
}

// checkHeader fails if something other than a database was written over path. An
// open connection would not notice, since it reads from its cache and the WAL.
func checkHeader(path string) error {
	db, err := connect(path, withoutWAL)
	if err != nil {
		return err
	}
	defer db.Close()
	// Any other fault may be only that of a checkpoint half done.
	if _, err := db.Exec(`PRAGMA application_id`); kindOf(err) == notDatabase {
		return err
	}
	return nil
}
