package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"sbx/allowlists"
	"sbx/internal/config"
	"sbx/internal/config/parentproxy"
	"sbx/internal/hint"
	"sbx/internal/secret"
	"sbx/internal/taint"
	"sbx/internal/text/environ"
)

type sender struct {
	settings *config.Config
	getenv   func(string) string
	history  taint.History
	Message
	link string // holds no token, and may be ""
}

func (s sender) ntfy(ctx context.Context) error {
	n := s.settings.Notify
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, n.Ntfy.String(), strings.NewReader(s.Text))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "text/plain; charset=utf-8")
	req.Header.Set("Title", mime.BEncoding.Encode("UTF-8", s.Title))
	if s.Event == Question {
		req.Header.Set("Priority", "high")
	}
	if s.link != "" {
		req.Header.Set("Click", s.link)
	}
	password, err := n.Password.Read(s.getenv)
	switch {
	case err != nil:
		return err
	case n.User != "":
		req.SetBasicAuth(n.User, password)
	case password != "":
		req.Header.Set("Authorization", "Bearer "+password)
	}
	return s.post(req)
}

func (s sender) webhook(ctx context.Context) error {
	body, err := json.Marshal(struct {
		Event Event    `json:"event"`
		Title string   `json:"title"`
		Text  string   `json:"text"`
		Hosts []string `json:"hosts,omitempty"`
		URL   string   `json:"url,omitempty"`
	}{s.Event, s.Title, s.Text, s.Hosts, s.link})
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.settings.Notify.Webhook.String(), bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	return s.post(req)
}

// post follows no redirect, and its errors leave out the URL, which is a secret.
func (s sender) post(req *http.Request) error {
	transport := http.Transport{DisableKeepAlives: true, Proxy: s.parent}
	if password, ok := req.URL.User.Password(); ok {
		req.SetBasicAuth(req.URL.User.Username(), password)
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return fmt.Errorf("%s answered %d %s", req.URL.Host, resp.StatusCode, http.StatusText(resp.StatusCode))
	}
	return nil
}

// parent returns the company's proxy, as the sandboxes' requests would use it.
func (s sender) parent(req *http.Request) (*url.URL, error) {
	parents, err := parentproxy.Find(s.settings.Parent, s.getenv)
	if err != nil || parents.Secure == nil {
		return nil, err
	}
	target, err := allowlists.ParseTargetOrURL(req.URL.Scheme + "://" + req.URL.Host)
	if err != nil {
		return nil, err
	}
	return parents.Router()(target), nil
}

// CheckCommand returns the error with which Send would refuse the command. It runs nothing.
func CheckCommand(paths config.Paths, settings *config.Config) error {
	_, err := sender{settings: settings, history: taint.Open(paths)}.newCommand(context.Background())
	return err
}

func (s sender) newCommand(ctx context.Context) (*exec.Cmd, error) {
	helper := secret.Helper{Environ: environ.Map(os.Environ()), Tainted: s.history.Steered}
	cmd, err := helper.Command(ctx, s.settings.Notify.Command)
	return cmd, hint.With(err, "keep what the notification's command uses outside your projects")
}

// command gives the message on stdin and in variables, never in the command line.
func (s sender) command(ctx context.Context) error {
	cmd, err := s.newCommand(ctx)
	if err != nil {
		return err
	}
	cmd.Stdin = strings.NewReader(s.Text + "\n")
	cmd.Env = append(cmd.Env, "PWD=/", "SBX_EVENT="+string(s.Event), "SBX_TITLE="+s.Title, "SBX_TEXT="+s.Text, "SBX_URL="+s.link)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	_, err = cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		line, _, _ := bytes.Cut(exit.Stderr, []byte("\n"))
		return fmt.Errorf("%w: %.200s", err, line)
	}
	return err
}
