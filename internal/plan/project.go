package plan

// A Project is a real tree, and the paths in it that no plan may touch. They are
// relative to Root and sorted, and need not exist.
//
// Stages store it as a gob, so the names of its fields are a file format.
type Project struct {
	Root      string   // free of symlinks
	Hidden    []string // not to be read either; sbx's own directories are among them
	Protected []string
}
