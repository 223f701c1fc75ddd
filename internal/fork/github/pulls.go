package github

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"sbx/internal/hint"
)

// A Repository is what GitHub says of a remote.
type Repository struct {
	Remote        // under its present name
	DefaultBranch string
}

// Find checks that the repository is there and can be written to. The client
// goes on under the repository's present name, so call Find before sharing it.
func (c *Client) Find(ctx context.Context) (Repository, error) {
	type repository struct {
		FullName      string `json:"full_name"`
		DefaultBranch string `json:"default_branch"`
		Archived      bool
		Permissions   struct{ Pull, Push bool }
	}
	found, err := request[repository](ctx, c, http.MethodGet, c.remote.api(), nil)
	if err != nil {
		return Repository{}, err
	}
	remote, ok := c.remote.at(found.FullName)
	switch {
	case !ok:
		return Repository{}, fmt.Errorf("%s does not answer as GitHub's API does", c.remote.Host)
	case found.Archived:
		return Repository{}, hint.With(errors.New("the repository is archived"), "unarchive it in its settings")
	case found.Permissions.Pull && !found.Permissions.Push: // an app's token may show no rights at all, and still push
		return Repository{}, hint.With(errors.New("the token's owner may read the repository, but not push to it"),
			"fork it on GitHub, and make your copy the remote")
	}
	c.remote = remote
	return Repository{remote, found.DefaultBranch}, nil
}

// HasBranch reports whether the repository has a branch of that name.
func (c *Client) HasBranch(ctx context.Context, name string) (bool, error) {
	_, err := request[struct{}](ctx, c, http.MethodGet, c.remote.api()+"/git/ref/heads/"+escapeRef(name), nil)
	_, missing := hasStatus(err, http.StatusNotFound)
	_, empty := hasStatus(err, http.StatusConflict)
	if missing || empty {
		return false, nil
	}
	return err == nil, err
}

// A PullRequest asks to merge the branch Head into Base. Words that are not
// sbx's own belong in [Title] and [Block].
type PullRequest struct {
	Title string `json:"title"`
	Body  string `json:"body"`
	Head  string `json:"head"`
	Base  string `json:"base"`
	Draft bool   `json:"draft"`
}

type pullReply struct {
	Page string `json:"html_url"`
}

// Open opens the pull request and returns its page, or that of the one which
// is open already for the same branches.
func (c *Client) Open(ctx context.Context, pr PullRequest) (page string, err error) {
	body, err := json.Marshal(pr)
	if err != nil {
		return "", err
	}
	pulls := c.remote.api() + "/pulls"
	opened, err := request[pullReply](ctx, c, http.MethodPost, pulls, body)
	if r, ok := hasStatus(err, http.StatusUnprocessableEntity); ok && r.mentions("already exists") {
		query := url.Values{"head": {c.remote.Owner + ":" + pr.Head}, "base": {pr.Base}, "state": {"open"}}
		if open, _ := request[[]pullReply](ctx, c, http.MethodGet, pulls+"?"+query.Encode(), nil); len(open) > 0 {
			opened, err = open[0], nil
		}
	}
	if err == nil && opened.Page == "" {
		err = errors.New("GitHub's reply names no pull request")
	}
	return c.sanitize(opened.Page), err
}
