//go:build !linux

package launcher

import (
	"context"
	"errors"
	"net"
)

func becomeInit() {}

func canOverlay(string) bool { return false }

func run(context.Context, Spec) (Exit, error) {
	return Exit{}, errors.New("the sandbox needs Linux")
}

func execIn(*net.UnixConn, Command) (Exit, error) { return Exit{}, ErrEnded }
