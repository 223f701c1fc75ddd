package github

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"sbx/internal/hint"
	"sbx/internal/text/printable"
)

const maxMessage = 400

// An apiError is a reply other than success.
type apiError struct {
	response
	message string
}

func (c *Client) newAPIError(resp response, body []byte) *apiError {
	var reply struct {
		Message string
		Errors  []json.RawMessage // objects, or on some routes strings
	}
	_ = json.Unmarshal(body, &reply) // a gateway's page leaves only the status
	parts := []string{cmp.Or(reply.Message, http.StatusText(resp.status))}
	for _, raw := range reply.Errors {
		var detail struct{ Message, Field, Code string }
		if json.Unmarshal(raw, &detail) != nil {
			detail.Message = strings.Trim(string(raw), `"`)
		}
		parts = append(parts, cmp.Or(detail.Message, detail.Field+" is "+detail.Code))
	}
	return &apiError{resp, c.sanitize(strings.Join(parts, ": "))}
}

// sanitize makes a server's text short and printable, and takes the token out.
func (c *Client) sanitize(text string) string {
	return printable.Line(truncate(strings.ReplaceAll(text, c.token, "[token]"), maxMessage))
}

func (r *apiError) Error() string { return fmt.Sprintf("GitHub answered %d: %s", r.status, r.message) }

func (r *apiError) mentions(words string) bool {
	return strings.Contains(strings.ToLower(r.message), words)
}

// isRateLimit distinguishes a limit from a lack of rights, which is 403 too.
func (r *apiError) isRateLimit() bool {
	return r.status == http.StatusTooManyRequests ||
		r.status == http.StatusForbidden && (exhausted(r.header) || r.header.Get("Retry-After") != "" || r.mentions("rate limit"))
}

func (r *apiError) withHint() error {
	switch {
	case r.status == http.StatusUnauthorized:
		return hint.With(r, "the token is wrong, expired or revoked; put a new one in its variable")
	case r.status == http.StatusForbidden && r.header.Get("X-GitHub-SSO") != "":
		return hint.With(r, "authorize the token for the organization's single sign-on")
	case r.status == http.StatusForbidden:
		return hint.With(r, "give the token write access to Contents and Pull requests, or the scope repo")
	case r.status == http.StatusNotFound:
		return hint.With(r, "check the remote's URL, and that the token covers this repository: GitHub hides a private one from others")
	case r.status/100 == 3:
		return hint.With(r, "sbx takes the token to no other host; set the remote to the repository's present URL")
	}
	return r
}

// hasStatus returns the apiError in err if it has that status.
func hasStatus(err error, status int) (*apiError, bool) {
	r, ok := errors.AsType[*apiError](err)
	return r, ok && r.status == status
}
