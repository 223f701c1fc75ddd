package repo

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"sbx/internal/hint"
)

// Remote returns where results are pushed, without credentials: the URL that
// was opened, or that of origin, or of the only remote.
func (r *Repo) Remote(ctx context.Context) (string, error) {
	a, err := r.remote(ctx)
	return a.url, err
}

func (r *Repo) remote(ctx context.Context) (address, error) {
	if r.URL != "" {
		return r.address, nil
	}
	name, err := r.remoteName(ctx)
	if err != nil {
		return address{}, err
	}
	out, err := r.git(ctx, "remote", "get-url", "--push", "--", name)
	if err != nil {
		return address{}, err
	}
	return parseAddress(out)
}

func (r *Repo) remoteName(ctx context.Context) (string, error) {
	out, err := r.git(ctx, "remote")
	switch names := strings.Fields(out); {
	case err != nil:
		return "", err
	case len(names) == 1:
		return names[0], nil
	case slices.Contains(names, "origin"):
		return "origin", nil
	}
	return "", hint.With(fmt.Errorf("%q has no remote named origin", r.Dir), "add one: git remote add origin URL")
}

// ErrTaken means that the remote has another branch of that name.
var ErrTaken = errors.New("the remote has a branch of that name")

// A Push creates a branch on a remote.
type Push struct {
	URL, Branch string
	Tip         Commit
	Proxy       *url.URL // nil: as git is set up

	// The caller must check that Token is meant for that server. With "", or over
	// ssh, git uses the user's own credentials. It is in no argument, file or error.
	Token string
}

// Push never moves a branch that the remote has, not even forwards.
func (r *Repo) Push(ctx context.Context, p Push) error {
	a, err := parseAddress(p.URL)
	if err := errors.Join(err, checkRef(p.Branch), r.checkCommits(p.Tip)); err != nil {
		return err
	}
	switch {
	case p.Token == "":
		if known, err := r.remote(ctx); err == nil && known.url == p.URL {
			a = known
		}
	case strings.ContainsFunc(p.Token, unicode.IsControl):
		return hint.With(errors.New("the token has a line break or another control character"), "copy it again")
	case a.isCleartext():
		return hint.With(fmt.Errorf("%s is not encrypted, so it gets no token", a.url), "use an https URL")
	default:
		a = a.withToken(p.Token)
	}
	// A lease with no value holds only while there is no such branch.
	ref := heads + p.Branch
	c := a.command("push", "--quiet", "--no-verify", "--no-follow-tags", "--no-signed", "--recurse-submodules=no",
		"--force-with-lease="+ref+":", "--", a.url, string(p.Tip)+":"+ref)
	forURL := "http." + a.url + "." // outranks the user's settings for the host
	if p.Token != "" {
		c.settings = append(c.settings, setting{forURL + "sslVerify", "true"}, setting{forURL + "followRedirects", "false"})
	}
	if p.Proxy != nil {
		password, _ := p.Proxy.User.Password()
		c.settings, c.secrets = append(c.settings, setting{forURL + "proxy", p.Proxy.String()}), append(c.secrets, p.Proxy.User.String(), password)
		c.env = append(c.env, "no_proxy=", "NO_PROXY=")
	}
	if err := r.pushLFS(ctx, c, a.url, p); err != nil {
		return err
	}
	_, err = r.run(ctx, c)
	if failed, ok := errors.AsType[*gitError](err); ok && strings.Contains(failed.stderr, "(stale info)") {
		return ErrTaken
	}
	return err
}

// Unpushed returns how many commits tip leads to that no remote is known to have.
func (r *Repo) Unpushed(ctx context.Context, tip Commit) (int, error) {
	if err := r.checkCommits(tip); err != nil {
		return 0, err
	}
	out, err := r.git(ctx, "rev-list", "--count", string(tip), "--not", "--remotes", "--")
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(out)
}

// Touches reports whether pushing tip may bring a change below one of paths: one since
// base, or one that no remote is known to have, as when base is an earlier result.
func (r *Repo) Touches(ctx context.Context, base, tip Commit, paths ...string) (bool, error) {
	if err := r.checkCommits(base, tip); err != nil {
		return false, err
	}
	specs := []string{"--"}
	for _, path := range paths {
		specs = append(specs, ":(top,literal)"+path)
	}
	out, err := r.git(ctx, append([]string{"diff-tree", "-r", "--name-only", "--ignore-submodules=none", string(base), string(tip)}, specs...)...)
	if err == nil && out == "" {
		out, err = r.git(ctx, append([]string{"rev-list", "--max-count=1", "--full-history", string(tip), "--not", "--remotes"}, specs...)...)
	}
	return out != "", err
}
