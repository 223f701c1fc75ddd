package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v2"

	"sbx/internal/hint"
	"sbx/internal/text/printable"
)

// The exit codes of every command but `sbx run`.
const (
	exitFailed = 1
	exitUsage  = 2
)

// An exitError sets the exit code. Its cause is printed, if it has one.
type exitError struct {
	code  int
	cause error
}

func (e exitError) Unwrap() error { return e.cause }

func (e exitError) Error() string {
	if e.cause == nil {
		return fmt.Sprintf("exit code %d", e.code)
	}
	return e.cause.Error()
}

// exitCode ends a command that has said all there is to say.
func exitCode(code int) error { return exitError{code: code} }

// usagef reports a command line that is wrong. An error wrapped with %w keeps
// its own hint.
func usagef(c *cli.Context, format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	if hint.Of(err) == "" {
		err = hint.With(err, fmt.Sprintf("see `%s --help`", c.Command.HelpName))
	}
	return exitError{exitUsage, err}
}

func usageError(c *cli.Context, err error, _ bool) error {
	text := strings.NewReplacer(
		"flag provided but not defined: -", "there is no flag --",
		"flag needs an argument: -", "a value is missing after --",
	).Replace(err.Error())
	return usagef(c, "%s", text)
}

// reportError prints err with its hint, and returns the exit code for it.
func reportError(w io.Writer, err error) int {
	if err == nil {
		return 0
	}
	exit, ok := errors.AsType[exitError](err)
	if !ok {
		exit = exitError{exitFailed, err}
	}
	if exit.cause != nil {
		printError(w, err)
	}
	return exit.code
}

func printError(w io.Writer, err error) {
	text := "sbx: " + printable.Line(strings.ReplaceAll(err.Error(), "\n", "; ")) + "\n"
	prefix := "sbx: hint: "
	for line := range strings.Lines(hint.Of(err)) {
		text += prefix + printable.Line(strings.TrimSuffix(line, "\n")) + "\n"
		prefix = ""
	}
	fmt.Fprint(w, text)
}

// notice prints one line on stderr.
func notice(c *cli.Context, format string, args ...any) {
	fmt.Fprintln(c.App.ErrWriter, "sbx:", printable.Line(fmt.Sprintf(format, args...)))
}

// printJSON prints v on one line. JSON's own escapes leave out some characters
// that steer a terminal, so those are escaped too.
func printJSON(w io.Writer, v any) error {
	var encoded, safe strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return err
	}
	for _, r := range encoded.String() {
		if r >= 0x7f && r <= 0xffff && printable.Line(string(r)) != string(r) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	_, err := io.WriteString(w, safe.String())
	return err
}
