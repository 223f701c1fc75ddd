package testnet

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
)

// githubToken is the one token that the mock of GitHub accepts.
const githubToken = "made-up-github-token"

// github mocks github.com and api.github.com, and for an Enterprise
// server at github.test with the same repository. It serves nothing without the token.
func (n *Network) github() http.Handler {
	mux := http.NewServeMux()
	git := n.gitServer("/me")
	mux.Handle("github.com/me/", git)
	mux.Handle("github.test/me/", git)
	api := &pullsAPI{gitDir: filepath.Join(n.dir, "me", "hello.git")}
	api.register(mux, "api.github.com")
	api.register(mux, "github.test/api/v3")
	mux.HandleFunc("GET api.github.com/user", answerJSON(http.StatusOK, `{"login":"me"}`))
	mux.HandleFunc("POST api.github.com/repos/me/hello/issues", answerJSON(http.StatusCreated, `{"number":1}`))
	return n.recorded(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if token(r) != githubToken {
			w.Header().Set("WWW-Authenticate", `Basic realm="GitHub"`)
			answerJSON(http.StatusUnauthorized, `{"message":"Bad credentials"}`)(w, r)
			return
		}
		mux.ServeHTTP(w, r)
	}))
}

// token is the password that git sends, or what follows the scheme as gh sends it.
func token(r *http.Request) string {
	if _, password, ok := r.BasicAuth(); ok {
		return password
	}
	_, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return token
}

func answerJSON(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		fmt.Fprintln(w, body)
	}
}
