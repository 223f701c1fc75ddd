package fork

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/config/parentproxy"
	"sbx/internal/fork/github"
	"sbx/internal/hint"
	"sbx/internal/repo"
	"sbx/internal/secret"
	"sbx/internal/text/printable"
)

// ciPaths hold what the usual services run as soon as it is pushed.
var ciPaths = []string{
	".github/workflows", ".github/actions", ".gitlab-ci.yml", ".forgejo/workflows", ".gitea/workflows", ".circleci", ".buildkite",
	".woodpecker", ".woodpecker.yml", ".drone.yml", ".travis.yml", "azure-pipelines.yml", "bitbucket-pipelines.yml", "Jenkinsfile",
}

// A publisher pushes branches and opens pull requests, from the host.
type publisher struct {
	repo   *repo.Repo
	origin string // the remote as the user has it
	url    string // to push to
	parent func(*url.URL) (*url.URL, error)

	// These are set only if the remote is a GitHub.
	token  string
	client *github.Client
	remote github.Remote
	base   string // of the pull requests; "" if none are wanted
}

// newPublisher checks what it can before any fork starts. base is the branch
// that the forks start from, or "".
func newPublisher(ctx context.Context, r *repo.Repo, getenv func(string) string, settings *config.Config,
	pullRequests bool, base string, notice func(string),
) (*publisher, error) {
	address, err := r.Remote(ctx)
	if err != nil {
		return nil, err
	}
	parents, err := parentproxy.Find(settings.Parent, getenv)
	if err != nil {
		return nil, err
	}
	p := &publisher{repo: r, origin: address, url: address, parent: parents.For}

	remote, parsed := github.ParseRemote(address)
	remote, trusted := remote.OnHost(getenv("GH_HOST"))
	token, variable := secret.GitHubToken(remote.Host, getenv)
	switch {
	case parsed && (trusted || token != ""):
	case !pullRequests:
		return p, nil // any git server will do, with git's own login
	case parsed:
		return nil, hint.With(fmt.Errorf("--pr cannot tell that the token is meant for the remote's host, %s", printable.Line(remote.Host)),
			"if that is your GitHub, set GH_HOST="+printable.Word(remote.Host)+" and its token; otherwise use --push")
	default:
		return nil, hint.With(errors.New("--pr needs a remote on GitHub, as in https://github.com/OWNER/NAME"), "--push works with any remote")
	}

	if err := checkToken(token, variable, remote.Host); err != nil {
		return nil, err
	}
	p.token = token
	transport := &http.Transport{
		DisableKeepAlives: true,
		Proxy:             func(req *http.Request) (*url.URL, error) { return p.parent(req.URL) },
	}
	p.client = github.NewClient(remote, p.token, transport)
	p.client.Waiting = func(d time.Duration) { notice(fmt.Sprintf("waiting %s for GitHub's rate limit", d)) }
	found, err := p.client.Find(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot publish to %s with %s: %w", remote, variable, err)
	}
	p.remote, p.url = found.Remote, found.GitURL()
	if pullRequests {
		p.base = cmp.Or(base, found.DefaultBranch)
		if err := p.checkBase(ctx); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func checkToken(token, variable, host string) error {
	advice := fmt.Sprintf("set %s; with GitHub's own client, export %[1]s=$(gh auth token --hostname %s)", variable, printable.Word(host))
	switch {
	case token == "":
		return hint.With(errors.New("publishing to GitHub needs a token"), advice)
	case strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII }):
		return hint.With(errors.New("the GitHub token holds a space, a line break or another character that no token has"), advice)
	}
	return nil
}

func (p *publisher) checkBase(ctx context.Context) error {
	there, err := p.client.HasBranch(ctx, p.base)
	if err != nil {
		return fmt.Errorf("cannot publish to %s: %w", p.remote, err)
	}
	if !there {
		return hint.With(fmt.Errorf("%s has no branch %q for the pull requests to go into", p.remote, p.base),
			"push it first: "+p.pushCommand(p.base))
	}
	return nil
}

// publish pushes f's branch and, if they are wanted, opens its pull request.
// It passes over a fork that changed nothing or that the user stopped.
func (p *publisher) publish(ctx context.Context, b *audit.Batch, f *audit.Fork, answer string) error {
	if f.Branch == "" || f.Files == 0 || f.Status == audit.ForkStopped || f.Status == audit.ForkInterrupted {
		return nil
	}
	if err := p.push(ctx, b, f); err != nil {
		return err
	}
	f.Pushed = true
	if p.base == "" {
		return nil
	}
	page, err := p.client.Open(ctx, pullRequest(b, f, p.base, answer))
	if err != nil {
		return withNextStep(fmt.Errorf("%s is pushed, but has no pull request: %w", f.Branch, err),
			"open one at "+p.remote.CompareURL(p.base, f.Branch))
	}
	f.PullRequest = page
	return nil
}

func (p *publisher) push(ctx context.Context, b *audit.Batch, f *audit.Fork) error {
	command := p.pushCommand(f.Branch)
	failed := func(err error) error {
		return withNextStep(fmt.Errorf("%s is not pushed: %w", f.Branch, err), "to push it yourself: "+command)
	}
	switch changed, err := p.repo.Touches(ctx, repo.Commit(b.Base), repo.Commit(f.Tip), ciPaths...); {
	case err != nil:
		return failed(err)
	case changed:
		return hint.With(fmt.Errorf("%s is held back: it changes the setup of CI, such as %s, which would run with the repository's secrets", f.Branch, ciPaths[0]),
			fmt.Sprintf("read it with `sbx fork diff %s %d`, then: %s", b.ID, f.Number, command))
	}
	var parent *url.URL
	if u, err := url.Parse(p.url); err == nil { // the scp form is no URL, and needs no proxy
		if parent, err = p.parent(u); err != nil {
			return failed(err)
		}
	}
	err := p.repo.Push(ctx, repo.Push{URL: p.url, Branch: f.Branch, Tip: repo.Commit(f.Tip), Token: p.token, Proxy: parent})
	switch {
	case errors.Is(err, repo.ErrTaken):
		return hint.With(fmt.Errorf("%s is not pushed: %w", f.Branch, err), "push it under another name: "+command+":NEW-NAME")
	case err != nil:
		return failed(err)
	}
	return nil
}

func (p *publisher) pushCommand(branch string) string {
	return printable.Command([]string{"git", "-C", p.repo.Dir, "push", p.origin, branch})
}

// withNextStep adds to the advice that err has.
func withNextStep(err error, step string) error {
	if advice := hint.Of(err); advice != "" {
		step = advice + "; " + step
	}
	return hint.With(err, step)
}

// pullRequest describes f's work. It is a draft unless f finished and passed the check.
func pullRequest(b *audit.Batch, f *audit.Fork, base, answer string) github.PullRequest {
	checked := Passed(*f)
	var body strings.Builder
	fmt.Fprintf(&body, "Made by fork %d of `sbx fork`, and not yet read by a person. Status: %s.", f.Number, f.Status)
	switch {
	case checked:
		body.WriteString(" The check passed.")
	case b.Check != "":
		body.WriteString(" The check did not pass.")
	}
	body.WriteString("\n\n")
	for _, part := range []struct{ heading, text string }{{"Model", f.Model}, {"Task", f.Prompt}, {"The agent's answer", answer}} {
		if strings.TrimSpace(part.text) != "" {
			body.WriteString("### " + part.heading + "\n" + github.Block(part.text))
		}
	}
	title := github.Title(f.Branch)
	if task := github.Title(f.Prompt); task != "" {
		title = task + " (" + title + ")"
	}
	return github.PullRequest{
		Title: title, Body: body.String(), Head: f.Branch, Base: base,
		Draft: f.Status != audit.ForkDone || b.Check != "" && !checked,
	}
}
