package launcher

import "errors"

type step struct {
	name Step
	do   func() error
}

// runSteps stops at the first error, and labels it with its step.
func runSteps(steps []step) error {
	for _, s := range steps {
		if err := s.do(); err != nil {
			return failed(s.name, err)
		}
	}
	return nil
}

// failed labels err, if there is one, with its step, unless it has a label.
func failed(step Step, err error) error {
	if _, labelled := errors.AsType[*SetupError](err); err == nil || labelled {
		return err
	}
	return &SetupError{step, err}
}
