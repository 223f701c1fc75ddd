// Package git reads what a sandbox needs to know about a repository and its
// user. It never runs git: a sandbox may have written the repository.
//
//   - [User.Inspect] finds the files through which a repository runs programs.
//   - [User.Identity] picks the user's settings that apply in a sandbox too.
//   - [WorkTree.Hide] keeps git from committing a file that the sandbox hides.
//   - [IndexSum] tells a change of what is staged from a refresh of the index.
package git
