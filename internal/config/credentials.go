package config

import (
	"errors"
	"fmt"
	"strings"

	"sbx/internal/hint"
)

// Credentials are a user name, and where its password is. No error from here
// quotes a value, since a password may have been put under the wrong key.
type Credentials struct {
	User     string
	Password Password
}

// A Password says where to find one. The zero value is none.
type Password struct {
	source passwordSource
	value  string // the password, a variable's name or a path
	dir    string // what a relative path starts from
}

// A passwordSource is the key that gave a Password.
type passwordSource string

const (
	inConfig   passwordSource = "password"
	inVariable passwordSource = "password-env"
	inFile     passwordSource = "password-file"
)

func (c *Credentials) settings(dir string) []setting {
	settings := []setting{{"user", One, c.setUser}}
	for _, source := range []passwordSource{inConfig, inVariable, inFile} {
		settings = append(settings, setting{string(source), One, func(value string) error {
			if c.Password.IsSet() {
				return hint.With(fmt.Errorf("%s already gives the password", c.Password.source), "keep one of the two")
			}
			if source == inVariable && !isVariableName(value) {
				return errNotAVariable
			}
			c.Password = Password{source, value, dir}
			return nil
		}})
	}
	return settings
}

func (c *Credentials) setUser(name string) error {
	if strings.Contains(name, ":") {
		return hint.With(errors.New("a user name cannot have a colon"), "give the password apart, with password-file or password-env")
	}
	c.User = name
	return nil
}

// IsSet reports whether p names a password.
func (p Password) IsSet() bool { return p.source != "" }

// Read returns the password, which is never empty if p is set.
func (p Password) Read(getenv func(string) string) (string, error) {
	switch p.source {
	case inVariable:
		if password := getenv(p.value); password != "" {
			return password, nil
		}
		return "", hint.With(errors.New("the variable that password-env names is empty or not set"),
			"export it where sbx starts, or use password-file")
	case inFile:
		return p.readFile(getenv("HOME"))
	}
	return p.value, nil
}

// File returns the path of the file that holds the password, or "".
func (p Password) File(home string) string {
	if p.source != inFile {
		return ""
	}
	return fullPath(p.value, p.dir, home)
}

func (p Password) readFile(home string) (string, error) {
	const advice = "password-file names a file with the password as its only line"
	file := p.File(home)
	text, err := readText(file)
	if err != nil {
		return "", hint.With(fmt.Errorf("cannot read the password: %w", err), advice)
	}
	password := strings.TrimRight(text, "\r\n")
	if password == "" || strings.ContainsAny(password, "\r\n") {
		return "", hint.With(fmt.Errorf("%s does not hold exactly one line", file), advice)
	}
	return password, nil
}
