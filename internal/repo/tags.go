package repo

import (
	"context"
	"strings"
)

// Tags returns the repository's tags, in the format of a packed-refs file. They are read once.
func (r *Repo) Tags(ctx context.Context) (string, error) {
	r.tagsMu.Lock()
	defer r.tagsMu.Unlock()
	if r.tags == nil {
		listing, err := r.git(ctx, "show-ref", "--tags", "--dereference")
		if err != nil && !isExit1(err) {
			return "", err
		}
		var packed strings.Builder
		for line := range strings.Lines(listing) {
			if line = strings.TrimSuffix(line, "\n"); strings.HasSuffix(line, "^{}") {
				object, _, _ := strings.Cut(line, " ")
				line = "^" + object
			}
			packed.WriteString(line + "\n")
		}
		r.tags = new(packed.String())
	}
	return *r.tags, nil
}
