// Package allowlists decides which hosts a sandbox may reach.
//
// Start at [Set.Decide], which answers every question: about a connection, the
// look-up of a name, an address that a name resolved to, or one HTTP request. It
// takes a [Query], whose host and port were parsed once into a [Target], and
// returns a [Decision]. The example shows all four.
//
// [Load] reads a Set from list files and presets, and [Watch] keeps one up to
// date. [EditList] replaces a list file so that watchers apply it at once.
//
// A list file may be 32 MiB long, and includes may be nested 16 deep.
package allowlists
