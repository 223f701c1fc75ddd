// Package statefile lets processes share files safely, even if one of them is
// killed at any moment.
//
//   - [Write] replaces a file whole, and [PutBlob] stores one under its hash.
//   - [Lock] and [TryLock] lock a file or a directory.
//   - A [Lease] is a lock that shows its holder to be alive.
//   - A [Dir] holds versioned JSON records, and [NewLongID] names them.
//
// The kernel drops every lock when its process ends, so none is ever stale.
package statefile
