package undo

import (
	"slices"
	"strings"

	"sbx/internal/snapshot"
)

// sqliteSuffixes name the files that make up one SQLite database.
var sqliteSuffixes = []string{"", "-wal", "-journal", "-shm"}

// keepDatabasesWhole makes a conflict of all a database's files, if the run changed
// one and any has changed since. A log that is replayed on another state corrupts it.
func (u *Undo) keepDatabasesWhole(verdicts []*verdict) []*verdict {
	databases := map[string]bool{}
	for _, v := range verdicts {
		if snapshot.Same(v.original, v.result) || strings.HasSuffix(v.path, "-shm") {
			continue
		}
		file := strings.TrimSuffix(strings.TrimSuffix(v.path, "-wal"), "-journal")
		hasLog := file != v.path || u.now.Find(file+"-wal").IsFile() || u.now.Find(file+"-journal").IsFile()
		if hasLog && u.run.Before.Find(file).IsFile() && u.databaseDiffers(file, u.run.After) && u.databaseDiffers(file, u.run.Before) {
			databases[file] = true
		}
	}
	for file := range databases {
		for _, suffix := range sqliteSuffixes {
			path := file + suffix
			verdicts = slices.DeleteFunc(verdicts, func(v *verdict) bool { return v.path == path })
			if original := u.run.Before.Find(path); !snapshot.Same(original, u.now.Find(path)) {
				verdicts = append(verdicts, &verdict{path: path, original: original, action: conflict, why: "the database has been used since the run", direct: true})
			}
		}
	}
	return verdicts
}

func (u *Undo) databaseDiffers(file string, from *snapshot.Tree) bool {
	return slices.ContainsFunc(sqliteSuffixes[:3], func(suffix string) bool {
		return !snapshot.Same(from.Find(file+suffix), u.now.Find(file+suffix))
	})
}

// moveCachesBack finds the caches that are not gone, but went along with a directory.
func moveCachesBack(verdicts []*verdict) {
	toDelete := map[uint64]bool{}
	for _, v := range verdicts {
		if v.action == take && v.original == nil && v.result.Skipped == snapshot.Rebuildable {
			toDelete[v.result.Inode] = true
		}
	}
	for _, v := range verdicts {
		if v.action == lost && v.result == nil && v.original.Skipped == snapshot.Rebuildable && toDelete[v.original.Inode] {
			v.action = take
		}
	}
}
