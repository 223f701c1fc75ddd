package testnet

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"sync"
)

// A pullsAPI is GitHub's API for the branches and pull requests of me/hello.
// It refuses a pull request from a branch whose name starts with "refused".
type pullsAPI struct {
	gitDir string

	mu    sync.Mutex
	pulls []pull
}

type pull struct {
	Head  string `json:"head"`
	Base  string `json:"base"`
	Draft bool   `json:"draft"`
	Title string `json:"title"`
	Body  string `json:"body"`
	Page  string `json:"html_url"`
}

func (a *pullsAPI) register(mux *http.ServeMux, root string) {
	root += "/repos/me/hello"
	mux.HandleFunc("GET "+root, answerJSON(http.StatusOK,
		`{"full_name":"me/hello","default_branch":"main","permissions":{"pull":true,"push":true}}`))
	mux.HandleFunc("GET "+root+"/git/ref/heads/{branch...}", a.ref)
	mux.HandleFunc("GET "+root+"/pulls", a.list)
	mux.HandleFunc("POST "+root+"/pulls", a.open)
}

func (a *pullsAPI) has(branch string) bool {
	cmd := exec.Command("git", "--git-dir", a.gitDir, "show-ref", "--verify", "--quiet", "refs/heads/"+branch)
	cmd.Env = []string{"GIT_CONFIG_NOSYSTEM=1"}
	return branch == "main" || cmd.Run() == nil // the repository is made only when git first asks
}

func (a *pullsAPI) ref(w http.ResponseWriter, r *http.Request) {
	if !a.has(r.PathValue("branch")) {
		answerJSON(http.StatusNotFound, `{"message":"Not Found"}`)(w, r)
		return
	}
	answerJSON(http.StatusOK, `{"object":{"type":"commit"}}`)(w, r)
}

// list gives each pull request a line, for scripts to match.
func (a *pullsAPI) list(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	var lines []string
	for _, p := range a.pulls {
		if head := r.FormValue("head"); head == "" || head == "me:"+p.Head {
			lines = append(lines, p.json())
		}
	}
	answerJSON(http.StatusOK, "[\n"+strings.Join(lines, ",\n")+"\n]")(w, r)
}

func (a *pullsAPI) open(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	const invalid = `{"message":"Validation Failed","errors":[{"resource":"PullRequest",%s}]}`
	var p pull
	status, body := http.StatusUnprocessableEntity, ""
	switch err := json.NewDecoder(r.Body).Decode(&p); {
	case err != nil:
		status, body = http.StatusBadRequest, `{"message":"Problems parsing JSON"}`
	case strings.HasPrefix(p.Head, "refused"):
		status, body = http.StatusForbidden, `{"message":"Resource not accessible by personal access token"}`
	case !a.has(p.Head):
		body = fmt.Sprintf(invalid, `"field":"head","code":"invalid"`)
	case !a.has(p.Base):
		body = fmt.Sprintf(invalid, `"field":"base","code":"invalid"`)
	case slices.ContainsFunc(a.pulls, func(old pull) bool { return old.Head == p.Head && old.Base == p.Base }):
		body = fmt.Sprintf(invalid, `"code":"custom","message":"A pull request already exists."`)
	default:
		p.Page = fmt.Sprintf("https://%s/me/hello/pull/%d", strings.TrimPrefix(r.Host, "api."), len(a.pulls)+1)
		a.pulls = append(a.pulls, p)
		status, body = http.StatusCreated, p.json()
	}
	answerJSON(status, body)(w, r)
}

func (p pull) json() string {
	text, _ := json.Marshal(p) // strings and a bool cannot fail
	return string(text)
}
