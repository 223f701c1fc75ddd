package audit

import (
	"database/sql"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"time"

	_ "github.com/mattn/go-sqlite3" // the driver
)

// The driver ignores a misspelt setting, so a test reads these back.
const (
	readOnly   = "mode=ro&_busy_timeout=10000&_stmt_cache_size=16"
	withoutWAL = "mode=ro&immutable=1"

	// A transaction that reads first fails at once on a busy file, unless it is
	// immediate. With "normal", a commit survives a kill but not a power cut.
	readWrite = "mode=rw&_busy_timeout=10000&_txlock=immediate&_synchronous=normal&_stmt_cache_size=16"

	// A checkpoint holds up every request while it waits for the disk, so they are
	// made seldom. The size limit shrinks a WAL that a reader has made grow.
	walSettings = `PRAGMA wal_autocheckpoint = 1900; PRAGMA journal_size_limit = 16777216`
)

// A checkpoint would take longer than all the rest of a brief run, so Close leaves
// a small WAL as it is, for the next Open to read. After longer use it makes one.
const (
	keptWAL  = 512 << 10
	briefUse = time.Second
)

func connect(path, settings string) (*sql.DB, error) {
	address := url.URL{Scheme: "file", Path: path, RawQuery: settings} // escapes ? and #
	db, err := sql.Open("sqlite3", address.String())
	if err == nil {
		db.SetMaxOpenConns(1)
	}
	return db, err
}

// createIfBlank builds a new log under another name and moves it into place. So nobody
// sees half a log, and nobody races to switch it to WAL mode, a step for which
// SQLite does not wait.
func createIfBlank(path string) error {
	if !isBlank(path) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	lock, err := lockCreation(path)
	if err != nil {
		return err
	}
	defer lock.Unlock()
	if !isBlank(path) {
		return nil
	}

	// The side files of a deleted log would corrupt the new one.
	draft := path + "-new"
	drafts := []string{draft, draft + "-journal", draft + walFile, draft + shmFile}
	if err := remove(append(drafts, path+walFile, path+shmFile)...); err != nil {
		return err
	}
	// SQLite would make it 0644. It gives the side files the same mode.
	if err := os.WriteFile(draft, nil, 0o600); err != nil {
		return err
	}
	db, err := connect(draft, readWrite)
	if err != nil {
		return err
	}
	if err := errors.Join(initialise(db), db.Close()); err != nil {
		return errors.Join(err, remove(drafts...))
	}
	return os.Rename(draft, path)
}

// remove deletes those of paths that exist.
func remove(paths ...string) error {
	for _, path := range paths {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func transact(db *sql.DB, f func(*sql.Tx) error) error {
	tx, err := db.Begin()
	if err != nil {
		return err
	}
	if err := f(tx); err != nil {
		_ = tx.Rollback() // err is the cause; SQLite may have rolled back by itself
		return err
	}
	return tx.Commit()
}

// changesRows runs a statement, and reports whether it changed any row.
func changesRows(tx *sql.Tx, statement string, args ...any) (bool, error) {
	result, err := tx.Exec(statement, args...)
	if err != nil {
		return false, err
	}
	n, err := result.RowsAffected()
	return n > 0, err
}

// A querier is a connection or a transaction.
type querier interface {
	Query(query string, args ...any) (*sql.Rows, error)
	QueryRow(query string, args ...any) *sql.Row
}

// each calls visit on every row of a query's result, and closes it.
func each(q querier, visit func(*sql.Rows) error, query string, args ...any) error {
	rows, err := q.Query(query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := visit(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// collect reads a query's whole result.
func collect[T any](q querier, scan func(*sql.Rows) (T, error), query string, args ...any) (all []T, err error) {
	err = each(q, func(rows *sql.Rows) error {
		item, err := scan(rows)
		all = append(all, item)
		return err
	}, query, args...)
	if err != nil {
		return nil, err
	}
	return all, nil
}

// scanValue scans a row of one column.
func scanValue[T any](rows *sql.Rows) (value T, err error) {
	err = rows.Scan(&value)
	return value, err
}
