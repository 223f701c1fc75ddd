// Package snapshot saves a project's files, so that what a run changes can be seen
// and taken back. Start at [Store.Take], [Diff] and [Tree.Patch].
//
// Each project has a [Store], in state/snapshots:
//
//	objects/AB/SUM  a file's content, or a directory's listing, under its SHA-256
//	latest.json     the newest tree, which tells the next one what need not be read
//	flagged/PLAN    a held plan whose changes are in a commit
//	running/ID/     the [Record] of a run that has not been finished, and its scratch files
//	ended/ID/       the same, once it has
//
// A listing names the sums of its entries, so one sum stands for a whole tree, and
// two trees share all that is the same. Objects are renamed into place and never
// changed, so a kill or a full disk leaves at worst some that nothing refers to.
package snapshot
