package audit

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"sbx/internal/hint"
)

// An errorKind is a kind of error that the user can do something about.
type errorKind int

const (
	otherError errorKind = iota
	full
	locked
	corrupt
	notDatabase // so corrupt that it has no header
)

// asideSuffix, a time and a number name the directory that a corrupt log is moved to.
const asideSuffix = "-corrupt-"

// explain adds the cause and a hint to err, and sets the log aside if that is corruption.
func (db *DB) explain(err error) error {
	switch kindOf(err) {
	case full:
		return hint.With(err, "free some space on the disk of "+filepath.Dir(db.path))
	case locked:
		return hint.With(fmt.Errorf("%w by another process", err),
			"end its transaction, or continue it if it is suspended; `fuser -v "+db.path+"` lists the candidates")
	case corrupt, notDatabase:
		if !db.owner {
			return hint.With(fmt.Errorf("it is corrupt (%w)", err), "`sbx run -- true` sets it aside, so that a new log can start")
		}
		asideDir, moveErr := db.setAside()
		if moveErr != nil {
			return hint.With(fmt.Errorf("it is corrupt (%w), and cannot be set aside: %w", err, moveErr),
				"move it away, together with "+db.path+walFile)
		}
		return hint.With(asideError{err.Error(), asideDir}, "try again, which starts a new log; `.recover` in sqlite3 may save rows of the old one")
	default:
		return err
	}
}

// An asideError says where a corrupt log went. It does not wrap its cause, which
// has been dealt with and must not be blamed on the next log.
type asideError struct{ cause, asideDir string }

func (e asideError) Error() string {
	return fmt.Sprintf("it is corrupt (%s), and was set aside in %s", e.cause, e.asideDir)
}

// diagnose is explain for a log in use, with db.mu held. It notes if the log is lost.
func (db *DB) diagnose(err error) error {
	if !db.lost { // or else err is why it cannot be opened anew
		err = cmp.Or(db.whyGone(), err) // SQLite may take a missing file for corruption
	}
	err = db.explain(err)
	if db.owner && isLoss(err) {
		db.lost = true
		if db.Warn != nil {
			db.Warn(fmt.Errorf("opening the log %s anew: %s", db.path, err.Error())) // without the hint, which is for a client
		}
	}
	return err
}

// whyGone returns nil if the log's files are in place.
func (db *DB) whyGone() error {
	err := db.files.check()
	if err == nil {
		return nil
	}
	// Another process may be halfway through setting the log aside.
	if lock, err := lockCreation(db.path); err == nil {
		lock.Unlock()
	}
	if asideDir := db.findAside(); asideDir != "" {
		return hint.With(asideError{"as another sbx found", asideDir}, "try again")
	}
	return err
}

// isLoss reports whether err came with the loss of the log, so that another try may succeed.
func isLoss(err error) bool {
	_, gone := errors.AsType[goneError](err)
	_, aside := errors.AsType[asideError](err)
	return gone || aside
}

// setAside moves the log into a new directory, and returns that. Of several
// processes that find it corrupt, only the first moves anything.
func (db *DB) setAside() (asideDir string, err error) {
	lock, err := lockCreation(db.path)
	if err != nil {
		return "", err
	}
	defer lock.Unlock()
	if !db.files.inPlace(mainFile) {
		if asideDir = db.findAside(); asideDir == "" {
			return "", errors.New("it is no longer there")
		}
		return asideDir, nil
	}
	dir, name := filepath.Split(db.path)
	if asideDir, err = os.MkdirTemp(dir, name+asideSuffix+time.Now().Format("20060102-150405-")); err != nil {
		return "", err
	}
	// The main file goes last, since a WAL that is left without it gets deleted.
	for _, file := range []string{walFile, shmFile, mainFile} {
		if err := os.Rename(db.path+file, filepath.Join(asideDir, name+file)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			_ = os.Remove(asideDir) // if it is empty
			return "", err
		}
	}
	return asideDir, nil
}

// findAside returns the directory to which another process has moved our log, or "".
func (db *DB) findAside() string {
	dir, name := filepath.Split(db.path)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if asideDir := filepath.Join(dir, entry.Name()); db.files.isAt(mainFile, filepath.Join(asideDir, name)) {
			return asideDir
		}
	}
	return ""
}

// reopenIfLost moves on to the log that is at db.path now, or to a new one.
func (db *DB) reopenIfLost() error {
	if !db.lost {
		return nil
	}
	if err := createIfBlank(db.path); err != nil {
		return err
	}
	if err := db.repairWAL(); err != nil {
		return err
	}
	conn, err := db.sql.Conn(context.Background())
	if err == nil {
		// In this order there is no checkpoint. The pool connects again when it is next used.
		_ = conn.Raw(func(c any) error {
			c.(io.Closer).Close()
			db.readConn.Close()
			return driver.ErrBadConn
		})
	}
	db.readConn.Close()
	if err := db.openFiles(); err != nil {
		return err
	}
	// The file of locks may have gone too.
	if err := db.leases.renew(db.path); err != nil {
		return err
	}
	db.lost = false
	return nil
}

// repairWAL deals with a main file or a WAL that has lost the other.
func (db *DB) repairWAL() error {
	lock, err := lockCreation(db.path)
	if err != nil {
		return err
	}
	defer lock.Unlock()
	_, err = os.Stat(db.path + walFile)
	switch sameMain := db.files.inPlace(mainFile); {
	case sameMain && db.files.known[walFile] != nil && errors.Is(err, fs.ErrNotExist): // its rows last only while we have it open
		var busy, frames, moved int
		if err := db.sql.QueryRow(`PRAGMA wal_checkpoint(truncate)`).Scan(&busy, &frames, &moved); err != nil || busy == 0 {
			return err
		}
		return errors.New("its WAL was deleted, and another process is still reading that")
	case !sameMain && db.files.inPlace(walFile): // it would corrupt the file that is there now
		return remove(db.path+walFile, db.path+shmFile)
	}
	return nil
}

// Reopen moves on to the log that is at db's path now, if db's own was deleted, moved or
// replaced. It is for a reader that lives long; a writer does it by itself.
func (db *DB) Reopen() error {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.lost = db.lost || db.owner && isLoss(db.whyGone())
	if err := db.reopenIfLost(); err != nil {
		return fmt.Errorf("cannot open the log %s: %w", db.path, db.explain(err))
	}
	return nil
}
