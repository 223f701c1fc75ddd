package job

import (
	"context"
	"errors"
	"fmt"

	"sbx/internal/hint"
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
	if !setup.FindsProgram() {
		return hint.With(fmt.Errorf("%s: %w", setup.Command[0], launcher.ErrNotFound), "install it, or check the name and PATH")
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
