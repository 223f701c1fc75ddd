package access

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"sbx/internal/hint"
	"sbx/internal/statefile"
)

// SetAddress records the page's address for login links, until forget is called.
func (s Store) SetAddress(address string) (forget func(), err error) {
	if err := os.MkdirAll(s.records.Path, 0o700); err != nil {
		return nil, err
	}
	if err := statefile.Write(s.addressFile(), []byte(address), 0o600); err != nil {
		return nil, err
	}
	return func() {
		if current, _ := os.ReadFile(s.addressFile()); string(current) == address { // or a later server has its own
			_ = os.Remove(s.addressFile())
		}
	}, nil
}

// NewLink returns a login link. Its code is in the fragment, which a browser
// does not send, so that no proxy logs it and no link preview uses it up.
func (s Store) NewLink() (string, error) {
	address, err := os.ReadFile(s.addressFile())
	if errors.Is(err, fs.ErrNotExist) {
		return "", hint.With(errors.New("`sbx serve` is not running"), "start it, and it prints a login link")
	} else if err != nil {
		return "", err
	}
	code, err := s.NewCode()
	if err != nil {
		return "", err
	}
	return string(address) + "/#login=" + code, nil
}

func (s Store) addressFile() string { return filepath.Join(s.records.Path, "address") }
