package testplace

import "errors"

func (p *Place) startE2B() error { return errors.New("x") }
