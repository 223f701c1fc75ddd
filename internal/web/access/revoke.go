package access

import (
	"errors"
	"fmt"
	"slices"

	"sbx/internal/hint"
)

// RevokeAll removes every credential, and returns those that it removed.
func (s Store) RevokeAll() ([]Credential, error) {
	all, unreadable := s.List()
	revoked, err := s.revoke(all)
	return revoked, errors.Join(unreadable, err)
}

// Revoke removes the credentials with the given IDs or names, and returns them. It
// removes all that it can, even if another is mistyped or damaged.
func (s Store) Revoke(names ...string) ([]Credential, error) {
	all, unreadable := s.List()
	named := slices.DeleteFunc(all, func(c Credential) bool { return !slices.ContainsFunc(names, c.isCalled) })
	revoked, err := s.revoke(named)
	for _, name := range names {
		if !slices.ContainsFunc(named, func(c Credential) bool { return c.isCalled(name) }) {
			err = errors.Join(err, hint.With(fmt.Errorf("no token or session has the ID or name %q", name), "see `sbx serve list`"))
		}
	}
	return revoked, errors.Join(unreadable, err)
}

func (c Credential) isCalled(name string) bool { return name == c.ID() || name != "" && name == c.Name }

func (s Store) revoke(credentials []Credential) (revoked []Credential, err error) {
	for _, c := range credentials {
		if failed := s.Remove(c); failed != nil && !errors.Is(failed, ErrUnknown) {
			err = errors.Join(err, failed)
		} else {
			revoked = append(revoked, c)
		}
	}
	return revoked, err
}
