package statefile

import (
	"io/fs"
	"os"
	"sync"
	"time"
)

// settleTime is longer than any file system's step of time. Until it has passed, a file
// could be replaced by one that looks the same.
const settleTime = 2 * time.Second

// A Cache spares a program that lists the same records again and again from reading
// those that have not changed. A nil one keeps nothing. It is safe for concurrent use.
type Cache[T any] struct {
	mu    sync.Mutex
	known map[string]cached[T]
}

type cached[T any] struct {
	info  fs.FileInfo
	value T
}

// Each calls read for each of files that has changed, and returns the values in their order.
// read says whether its value depends on nothing but the file.
func (c *Cache[T]) Each(files []string, read func(file string) (value T, keep bool)) []T {
	values := make([]T, len(files))
	if c == nil {
		for i, file := range files {
			values[i], _ = read(file)
		}
		return values
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	known := make(map[string]cached[T], len(files))
	for i, file := range files {
		info, err := os.Stat(file)
		old, keep := c.known[file]
		if values[i] = old.value; !keep || err != nil || !unchanged(old.info, info) {
			values[i], keep = read(file)
		}
		if keep && err == nil && time.Since(info.ModTime()) > settleTime {
			known[file] = cached[T]{info, values[i]}
		}
	}
	c.known = known
	return values
}

func unchanged(a, b fs.FileInfo) bool {
	return os.SameFile(a, b) && a.ModTime().Equal(b.ModTime()) && a.Size() == b.Size()
}
