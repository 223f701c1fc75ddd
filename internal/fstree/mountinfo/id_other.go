//go:build !linux

package mountinfo

import "errors"

func mountID(string) (string, error) { return "", errors.ErrUnsupported }
