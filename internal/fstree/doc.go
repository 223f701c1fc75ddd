// Package fstree scans, copies, digests and removes directory trees. A sandbox may
// have written the tree, so none of these follows a link in it or waits for a pipe.
//
//   - [Scanner.Scan] reads a tree into [Entry] values, and [Copy] copies what was
//     scanned.
//   - [Remove] and [Digest] need no scan, and [Sum] hashes one file.
//   - [Within] compares paths, and [Resolve] follows one.
package fstree
