package job

import (
	"context"
	"errors"
	"fmt"

	"sbx/internal/hint"
	"sbx/internal/sandbox"
	"sbx/launcher"
)

// Check returns what would keep a job from working with no person at it, as far
// as that can be found out without a sandbox. It records no run.
func Check(ctx context.Context, j Job) (err error) {
	r := newRun(j)
	defer func() { err = errors.Join(err, r.close()) }()
	setup, err := r.resolveSettings(ctx)
	if err != nil {
		return err
	}
	if _, err := setup.Scope().Find(); err != nil {
		return err
	}
	differences, err := setup.CheckSettings()
	if err != nil {
		return err
	}
	if err := checkProgram(setup); err != nil {
		return err
	}
	if r.rules != nil && setup.ProxySocket() == "" {
		if _, err := r.server(); err != nil {
			return err
		}
	}
	if err := setup.CheckLogin(); err != nil {
		return err
	}
	setup.ReportNew(differences)
	return nil
}

func checkProgram(setup *sandbox.Setup) error {
	if !setup.FindsProgram() {
		return hint.With(fmt.Errorf("%s: %w", setup.Command[0], launcher.ErrNotFound), "install it, or check the name and PATH")
	}
	return nil
}
