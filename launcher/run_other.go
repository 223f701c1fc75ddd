//go:build !linux

package launcher

import (
	"context"
	"errors"
	"io/fs"

	"sbx/internal/hint"
)

func becomeInit() {}

type standby struct{}

func (*Standby) start()   {}
func (*Standby) discard() {}

func canOverlay(string) bool { return false }

func run(context.Context, Spec) (Exit, error) {
	return Exit{}, &SetupError{StepNamespaces, hint.With(errors.New("the sandbox needs Linux"), "run it elsewhere, with --on")}
}

func inodeOf(string) (uint64, fs.FileMode, error) { return 0, 0, errors.ErrUnsupported }

func removeInterfaces() error { return errors.ErrUnsupported }

func writeBlanksIn(string, []Blank) error { return errors.ErrUnsupported }
