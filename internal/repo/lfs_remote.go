package repo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/hint"
)

// missingLFS downloads the LFS data of commit into a kept clone, and returns a
// notice if any repository still lacks some of it.
func (r *Repo) missingLFS(ctx context.Context, commit Commit) []string {
	_, err := r.lfsStore()
	if err == nil && r.URL != "" {
		err = r.runLFS(ctx, commit, r.address.command("lfs", "fetch", "origin", string(commit)))
	}
	var pointers []pointer
	if err == nil {
		pointers, err = r.pointers(ctx, nil, "--no-walk", string(commit))
	}
	if err == nil && slices.ContainsFunc(pointers, func(p pointer) bool { return !r.storesLFS(p) }) {
		err = hint.With(errors.New("the repository lacks their data"), "download it with `git lfs fetch`")
	}
	if err == nil {
		return nil
	}
	return []string{strings.TrimSuffix(fmt.Sprintf("some Git LFS files are checked out as pointers: %v; %s", err, hint.Of(err)), "; ")}
}

// pushLFS does the work of git-lfs's pre-push hook, with the login of push.
func (r *Repo) pushLFS(ctx context.Context, push command, url string, p Push) error {
	if filters, err := r.Filters(ctx, p.Tip); err != nil || !filters.LFS() && r.LFSObjects() == "" {
		return err
	} else if !filters.LFS() { // an earlier commit may have used it
		if pointers, err := r.pointers(ctx, nil, string(p.Tip), "--not", "--remotes"); len(pointers) == 0 {
			return err
		}
	}
	// Only a remote's name brings its own LFS settings, and what it is known to have.
	remote := url
	if name, err := r.remoteName(ctx); err == nil {
		if known, err := r.remote(ctx); err == nil && known.url == url {
			remote = name
		}
	}
	push.args = []string{"lfs", "push", "--", remote, string(p.Tip)}
	push.settings = append(slices.Clone(push.settings), setting{"lfs.allowincompletepush", "false"})
	if p.Proxy != nil { // as a setting, its password would be in git-lfs's error logs
		push.settings = slices.DeleteFunc(push.settings, func(s setting) bool { return s.value == p.Proxy.String() })
		push.settings = append(push.settings, setting{"http.proxy", ""}, setting{"http." + url + ".proxy", ""})
		for _, name := range []string{"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"} {
			push.env = append(slices.Clip(push.env), name+"="+p.Proxy.String())
		}
	}
	if err := r.runLFS(ctx, p.Tip, push); err != nil {
		return fmt.Errorf("cannot upload its Git LFS data: %w", err)
	}
	return nil
}

// runLFS runs git-lfs, unless a .lfsconfig would choose its server: a sandbox may
// have written that file.
func (r *Repo) runLFS(ctx context.Context, commit Commit, c command) error {
	if r.lfsURL != "" {
		c.settings = append(c.settings, setting{"lfs.pushurl", cmp.Or(r.lfsPushURL, r.lfsURL)})
	} else if r.namesLFSServer(ctx, commit) {
		return hint.With(errors.New(".lfsconfig names a server, and sbx takes one only from git's own config"),
			"if it is the right one, set it in "+r.Dir+": git config lfs.url URL")
	}
	// Git-lfs tries a refused login again without end. The process group is git's own.
	c.settings = append(c.settings, setting{"credential.helper", `!f() { test "$1" != erase || kill 0; }; f`})
	_, err := r.run(ctx, c)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && !exit.Exited() {
		return fmt.Errorf("the server may have refused the login: %w", err)
	}
	return err
}

// namesLFSServer looks wherever git-lfs would, now or with commit checked out.
func (r *Repo) namesLFSServer(ctx context.Context, commit Commit) bool {
	sources := []string{"--blob=:.lfsconfig", "--blob=HEAD:.lfsconfig", "--blob=" + string(commit) + ":.lfsconfig"}
	file := filepath.Join(r.Dir, ".lfsconfig")
	if info, err := os.Lstat(file); err == nil && !info.Mode().IsRegular() {
		return true
	}
	for _, source := range append(sources, "--file="+file) {
		keys, _ := r.git(ctx, "config", source, "--includes", "--name-only", "--list") // most are not there
		if strings.Contains(keys+"\n", "url\n") {
			return true
		}
	}
	return false
}
