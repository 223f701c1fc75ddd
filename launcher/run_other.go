//go:build !linux

package launcher

import (
	"context"
	"errors"
)

func becomeInit() {}

func canOverlay(string) bool { return false }

func run(context.Context, Spec) (Exit, error) {
	return Exit{}, errors.New("the sandbox needs Linux")
}
