//go:build linux

package main

import (
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	_ "github.com/mattn/go-sqlite3" // the driver
)

const (
	sbx = "sbx"

	// hostRules allows the origins.
	hostRules = `"` + host + `", "` + helloOrigin + `", "` + plainOrigin + `"`
)

// A home is an SBX_HOME: a list and a log.
type home string

func (h home) list() string { return filepath.Join(string(h), "config", "allowlists", "default.toml") }

func (h home) allow(rules string) error {
	if err := os.MkdirAll(filepath.Dir(h.list()), 0o700); err != nil {
		return err
	}
	return os.WriteFile(h.list(), []byte("allow = [\n"+rules+",\n]\n"), 0o600)
}

func (h home) openLog() (*sql.DB, error) {
	return sql.Open("sqlite3", filepath.Join(string(h), "state", "sbx.db"))
}

// logged counts the rows of the latest runs that are allowed and complete.
func (h home) logged(runs int) (requests int, err error) {
	db, err := h.openLog()
	if err != nil {
		return 0, err
	}
	defer db.Close()
	err = db.QueryRow(`SELECT count(*) FROM (SELECT * FROM runs ORDER BY id DESC LIMIT ?) AS r
		JOIN requests ON requests.id BETWEEN first_request AND last_request AND run = r.id
		WHERE verdict = 'allowed' AND duration IS NOT NULL`, runs).Scan(&requests)
	return requests, err
}

func (l *testbed) newHome(rules string) (home, error) {
	dir, err := os.MkdirTemp(l.dir, "home")
	if err != nil {
		return "", err
	}
	return home(dir), home(dir).allow(rules)
}

func (l *testbed) sbxCommand(h home, args ...string) *exec.Cmd {
	cmd := l.command(filepath.Join(l.dir, sbx), args...)
	cmd.Env = append(cmd.Env, "SBX_HOME="+string(h))
	return cmd
}

// viaHome is sbx run with the given list and log.
func (l *testbed) viaHome(h home, flags ...string) route {
	return func(args ...string) (*proxiedCommand, error) {
		cmd := l.sbxCommand(h, "run")
		cmd.Args = append(append(append(cmd.Args, flags...), "--"), args...)
		return &proxiedCommand{cmd: cmd, logged: func(want int) error {
			got, err := h.logged(1)
			if err == nil && got < want {
				err = fmt.Errorf("the log has %d of %d requests", got, want)
			}
			return err
		}}, nil
	}
}

// viaSbx is sbx run with an empty log each time.
func (l *testbed) viaSbx(rules string, flags ...string) route {
	return func(args ...string) (*proxiedCommand, error) {
		h, err := l.newHome(rules)
		if err != nil {
			return nil, err
		}
		p, err := l.viaHome(h, flags...)(args...)
		if err == nil {
			p.close = func() { os.RemoveAll(string(h)) }
		}
		return p, err
	}
}
