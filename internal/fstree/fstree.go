// Package fstree scans, copies, digests and removes directory trees.
//
// A sandbox may have written the tree, so nothing here follows a symbolic link
// inside it or waits for a pipe.
//
// [Scanner.Scan] reads a tree into [Entry] values, and [Copy] copies what was
// scanned. [Remove] and [Digest] need no scan, and are the parts that work
// on macOS too.
package fstree

import "strings"

// Within reports whether path is dir or lies below it. Both must be clean, and
// both absolute or both relative. It compares only the text.
func Within(path, dir string) bool {
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}
