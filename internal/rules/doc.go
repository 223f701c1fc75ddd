// Package rules changes the user's allowlists and answers questions about them.
// The commands and the web page both go through it.
//
// Start at [Editor]. Each of its methods ends in [Editor.Edit], which locks a
// list, changes it and records the change in the log, so that [History] can show
// it and [Editor.Undo] can take it back. [Load] returns the rules that a run would
// have, and [Check] says what they decide about one host or request.
// Package listfile makes the changes to a list's text.
package rules
