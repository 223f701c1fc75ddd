//go:build !linux

package tee

import (
	"errors"
	"os"
)

type pipe struct {
	copier
	commandEnd *os.File
}

func newPipe(*os.File, Sink) (*pipe, error) { return nil, errors.ErrUnsupported }
