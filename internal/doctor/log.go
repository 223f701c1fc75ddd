package doctor

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/audit"
	"sbx/internal/hint"
	"sbx/internal/text/printable"
)

// maxCopy bounds the log that is copied to be tried.
const maxCopy = 512 << 20

// checkLog opens a copy of the log: opening the log itself would make it, or
// migrate it past what an older sbx can read.
func checkLog(path, scratch string) Check {
	const name = "log"
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target // where SQLite puts its side files
	}
	if err := logWritable(path); err != nil {
		return problem(name, Failed, fmt.Errorf("cannot open the log %s: %w", path, err))
	}
	if scratch == "" {
		return skip(name, "there is no temporary folder")
	}
	detail, copyPath := path+" can be opened and written", filepath.Join(scratch, "copy.db")
	switch info, err := os.Stat(path); {
	case err != nil:
		detail = "the first run will make " + path
	case info.Size() > maxCopy:
		detail = path + " can be written, and is too large to try a copy of"
	default:
		if err := errors.Join(copyIfPresent(path, copyPath), copyIfPresent(path+"-wal", copyPath+"-wal")); err != nil {
			return skip(name, "it cannot be copied: "+err.Error())
		}
	}
	db, err := audit.OpenExisting(copyPath) // Open would set a corrupt copy aside, and say so
	if errors.Is(err, audit.ErrNoLog) {
		db, err = audit.Open(copyPath)
	}
	if err == nil {
		err = db.Close()
	}
	if err != nil {
		return Check{name, Failed, strings.ReplaceAll(err.Error(), copyPath, path), hint.Of(err)}
	}
	return pass(name, detail)
}

// logWritable checks the log's files, and the nearest directory that exists.
func logWritable(path string) error {
	const elsewhere = ", or set SBX_HOME to a folder that you can write"
	dir := filepath.Dir(path)
	info, err := os.Stat(dir)
	for err != nil && dir != "/" {
		dir = filepath.Dir(dir)
		info, err = os.Stat(dir)
	}
	if err != nil || !info.IsDir() {
		return hint.With(fmt.Errorf("%s is not a folder", dir), "move it away"+elsewhere)
	}
	if err := unix.Access(dir, unix.W_OK|unix.X_OK); err != nil {
		return hint.With(fmt.Errorf("%s: %w", dir, err), "make "+printable.Word(dir)+" writable for you"+elsewhere)
	}
	var disk unix.Statfs_t
	if unix.Statfs(dir, &disk) == nil && disk.Blocks > 0 && disk.Bfree == 0 {
		return hint.With(errors.New("its disk is full"), "free some space"+elsewhere)
	}
	for _, file := range []string{path, path + "-wal", path + "-shm"} {
		if info, err := os.Stat(file); err == nil && !info.Mode().IsRegular() {
			return hint.With(fmt.Errorf("%s is not a regular file", file), "move it away"+elsewhere)
		}
		if err := unix.Access(file, unix.R_OK|unix.W_OK); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return hint.With(fmt.Errorf("%s: %w", file, err), "make "+printable.Word(file)+" yours to read and write"+elsewhere)
		}
	}
	return nil
}

func copyIfPresent(from, to string) error {
	source, err := os.Open(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer source.Close()
	copied, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(copied, source)
	return errors.Join(err, copied.Close())
}
