//go:build !linux

package testnet

import (
	"errors"
	"syscall"
)

var errNotLinux = errors.New("network namespaces need Linux")

func namespaces() (*syscall.SysProcAttr, error) { return nil, errNotLinux }

func enter(string) error { return errNotLinux }
