package repo

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/secret"
	"sbx/internal/statefile"
	"sbx/internal/text/environ"
)

// fetchedHead is the server's HEAD in a kept clone.
const fetchedHead = "refs/sbx/head"

// updateClone makes or updates the bare clone of a URL, and returns its directory.
// The server's branches are kept as origin's, so no fetch touches a result.
func (r *Repo) updateClone(ctx context.Context, paths config.Paths, where string, env []string) (string, error) {
	a, err := parseAddress(where)
	if err != nil {
		return "", err
	}
	token, variable := secret.GitHubToken(a.host, func(name string) string { return environ.Get(env, name) })
	if token != "" && a.scheme == "https" && a.user == "" && a.password == "" {
		a = a.withToken(token)
	}
	dir, err := filepath.Abs(filepath.Join(paths.State, "clones", cloneName(a.url)))
	if err != nil {
		return "", err
	}
	r.URL, r.address, r.Dir, r.headDir = a.url, a, filepath.Dir(dir), dir
	if err := os.MkdirAll(r.Dir, 0o700); err != nil {
		return "", err
	}
	listing, err := r.run(ctx, a.command("ls-remote", "--symref", "--", a.url, "HEAD", heads+"*"))
	if err != nil {
		return "", hint.With(fmt.Errorf("cannot read %s: %w", a.url, err),
			"check the URL; a private repository needs "+cmp.Or(variable, "a login in it")+", a credential helper, or an ssh key that works without a prompt")
	}
	lock, err := statefile.Lock(ctx, dir+".lock", statefile.Exclusive|statefile.Create)
	if err != nil {
		return "", err
	}
	defer lock.Unlock()
	return dir, r.fetch(ctx, listing)
}

// fetch is safe to repeat after a kill at any step.
func (r *Repo) fetch(ctx context.Context, listing string) error {
	const branches = "+" + heads + "*:" + originHeads + "*"
	format, refspecs := "", []string{branches, "+refs/tags/*:refs/tags/*"}
	for line := range strings.SplitSeq(listing, "\n") {
		value, ref, _ := strings.Cut(line, "\t")
		switch target, symbolic := strings.CutPrefix(value, "ref: "); {
		case symbolic && ref == "HEAD":
			r.remoteHead = strings.TrimPrefix(target, heads)
		case symbolic || ref == "":
		default:
			if format = "sha1"; len(value) == 2*sha256.Size {
				format = "sha256"
			}
			if ref == "HEAD" {
				refspecs = append(refspecs, "+HEAD:"+fetchedHead)
			}
		}
	}
	if format == "" {
		return hint.With(fmt.Errorf("%s has no commit to start from", r.URL), "push a first commit")
	}
	steps := []command{
		{args: []string{"init", "--quiet", "--bare", "--template=", "--object-format=" + format}},
		{args: []string{"config", "remote.origin.url", r.URL}},
		{args: []string{"config", "remote.origin.fetch", branches}},
		r.address.command(append([]string{"fetch", "--quiet", "--prune", "--no-tags", "--no-recurse-submodules", "--update-shallow", "origin"}, refspecs...)...),
	}
	if len(refspecs) == 1 { // the server has no HEAD, or has lost it
		steps = append(steps, command{args: []string{"update-ref", "-d", fetchedHead}})
	}
	for _, step := range steps {
		if _, err := r.run(ctx, step); err != nil {
			return fmt.Errorf("cannot clone %s: %w", r.URL, err)
		}
	}
	return nil
}

// cloneName is readable, and the same with or without a URL's ".git".
func cloneName(url string) string {
	url = strings.TrimRight(url, "/")
	if !strings.HasPrefix(url, "file:") { // there, x and x.git can be two repositories
		url = strings.TrimSuffix(url, ".git")
	}
	name := strings.Map(func(c rune) rune {
		if 'a' <= c && c <= 'z' || '0' <= c && c <= '9' {
			return c
		}
		return '-'
	}, strings.ToLower(strings.TrimSuffix(url[strings.LastIndexAny(url, "/:")+1:], ".git")))
	sum := sha256.Sum256([]byte(url))
	return fmt.Sprintf("%.40s-%x.git", name, sum[:8])
}
