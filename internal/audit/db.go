// Package audit keeps the log: one SQLite file with every run and request,
// which any number of processes write and read at once.
//
// schema.sql describes the tables. To write, [Open] the log, call [DB.StartRun],
// and give each request to [Recorder.Begin], whose row writer.go commits together
// with others. totals.go sums up ended requests, so that reports ([DB.Uses]) are
// quick and outlive the rows that retention.go deletes. [DB.Read] and [DB.Follow]
// return single requests. recovery.go deals with a log that is lost while in use.
package audit

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"sbx/internal/hint"
)

// A DB is an open log. It is safe for concurrent use.
//
// No method returns with a result set open, and only Uses calls back with one:
// meanwhile SQLite cannot reuse its write-ahead log (WAL), which then grows.
type DB struct {
	// Warn, if it is set before the first run starts, is called when the log is
	// lost while in use. It must not use the DB.
	Warn func(error)

	path   string
	owner  bool    // whether it may make a log, and set one aside
	sql    *sql.DB // a single connection
	writer *writer
	opened time.Time

	mu         sync.Mutex // held while writing; guards the fields below
	readConn   *sql.DB    // read-only; see disconnect
	files      files
	lost       bool // the next write opens whatever is at path by then
	generation int  // how often it has been opened; a row's ID holds only within one
	started    map[RunID]*Recorder
	batches    map[BatchID]Batch // those that were started here, and have not ended
	leases     leases
}

// Open opens the log at path, making or migrating it as needed. A file from a
// newer sbx, or from another program, is refused and left as it is. A corrupt
// one is set aside, and the error says where.
func Open(path string) (*DB, error) { return openLog(path, true) }

// ErrNoLog is the error of OpenExisting before the first run.
var ErrNoLog = errors.New("there is no log yet")

// OpenExisting is Open for readers: it neither makes a log nor moves one.
func OpenExisting(path string) (*DB, error) {
	if isBlank(path) {
		return nil, ErrNoLog
	}
	return openLog(path, false)
}

// Await is [OpenExisting], but waits for the log to be made. It returns [ErrNoLog]
// if ctx ends first.
func Await(ctx context.Context, path string) (*DB, error) {
	for {
		db, err := OpenExisting(path)
		if !errors.Is(err, ErrNoLog) {
			return db, err
		}
		select {
		case <-ctx.Done():
			return nil, err
		case <-time.After(200 * time.Millisecond):
		}
	}
}

func isBlank(path string) bool {
	info, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist) || err == nil && info.Mode().IsRegular() && info.Size() == 0
}

func openLog(path string, owner bool) (*DB, error) {
	if !haveCgo {
		return nil, hint.With(errors.New("this sbx was built without cgo, which its log needs"),
			"install a C compiler and build it again with CGO_ENABLED=1")
	}
	db := &DB{path: path, owner: owner, opened: time.Now(), started: map[RunID]*Recorder{}, batches: map[BatchID]Batch{}}
	if err := db.open(); err != nil {
		err = db.explain(err)
		_ = db.disconnect(false)
		if hint.Of(err) == "" {
			err = hint.With(err, "check its permissions and the free space, or set SBX_HOME to another folder")
		}
		return nil, fmt.Errorf("cannot open the log %s: %w", path, err)
	}
	db.writer = startWriter(db)
	return db, nil
}

func (db *DB) open() error {
	path, err := filepath.Abs(db.path)
	if err != nil {
		return err
	}
	if err := createIfBlank(path); err != nil {
		return err
	}
	// SQLite puts its side files beside a link's target, and so do we.
	if db.path, err = filepath.EvalSymlinks(path); err != nil {
		return err
	}
	if db.sql, err = connect(db.path, readWrite); err != nil {
		return err
	}
	return db.openFiles()
}

// openFiles checks the file at db.path, and readies it for writing.
func (db *DB) openFiles() (err error) {
	db.files = files{path: db.path}
	if err := db.files.remember(mainFile); err != nil {
		return err
	}
	if db.readConn, err = connect(db.path, readOnly); err != nil {
		return err
	}
	if err := inspect(db.readConn); err != nil {
		return err
	}
	if err := db.ensureWAL(); err != nil {
		return err
	}
	if err := errors.Join(db.files.remember(walFile), db.files.remember(shmFile)); err != nil {
		return err
	}
	if _, err := db.sql.Exec(walSettings); err != nil {
		return err
	}
	if err := db.files.check(); err != nil { // both connections have opened these very files
		return err
	}
	db.generation++
	return upgrade(db.sql, upgrades)
}

// ensureWAL is for a backup made by VACUUM INTO, which is neither private nor in WAL mode.
func (db *DB) ensureWAL() error {
	var mode string
	if err := db.readConn.QueryRow(`PRAGMA journal_mode`).Scan(&mode); err != nil || mode == "wal" {
		return err
	}
	lock, err := lockCreation(db.path)
	if err != nil {
		return err
	}
	defer lock.Unlock()
	if err := os.Chmod(db.path, 0o600); err != nil {
		return err
	}
	if _, err := db.sql.Exec(`PRAGMA journal_mode = wal`); err != nil {
		return err
	}
	return inspect(db.readConn) // a read makes the side files
}

// Close commits what is waiting, and closes the file.
func (db *DB) Close() error {
	err := db.writer.close()
	db.mu.Lock()
	defer db.mu.Unlock()
	due := time.Since(db.opened) > briefUse || db.files.walSize() > keptWAL
	return errors.Join(err, db.disconnect(due && !db.lost && db.files.check() == nil))
}

// disconnect closes both connections. The last one to close moves the WAL into
// the file and waits for the disk, unless it is read-only. So their order decides
// whether that checkpoint is made.
func (db *DB) disconnect(checkpoint bool) (err error) {
	order := []*sql.DB{db.sql, db.readConn}
	if checkpoint {
		slices.Reverse(order)
	}
	for _, conn := range order {
		if conn != nil {
			err = errors.Join(err, conn.Close())
		}
	}
	return err
}

// WhileIdle calls f while db holds no lock on the file. A process that suspends
// itself in f holds up no other.
func (db *DB) WhileIdle(f func()) {
	if conn, err := db.sql.Conn(context.Background()); err == nil {
		defer conn.Close()
	}
	f()
}

// write runs f in a transaction, with db.mu held.
func (db *DB) write(f func(*sql.Tx) error) error {
	db.mu.Lock()
	defer db.mu.Unlock()
	err := db.reopenIfLost()
	if err == nil {
		err = transact(db.sql, func(tx *sql.Tx) error {
			if err := db.files.check(); err != nil {
				return err
			}
			return f(tx)
		})
	}
	if err != nil {
		return fmt.Errorf("cannot write the log: %w", db.diagnose(err))
	}
	return nil
}

// exec runs one statement as a transaction.
func (db *DB) exec(statement string, args ...any) error {
	return db.write(func(tx *sql.Tx) error {
		_, err := tx.Exec(statement, args...)
		return err
	})
}

// checkFiles fails if the log is no longer at its path.
func (db *DB) checkFiles() error {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.files.check()
}
