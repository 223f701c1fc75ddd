package place

import (
	"errors"

	"sbx/internal/config"
)

const podUser = 1000

func newE2B(config.Place, Host) (Place, error) { return nil, errors.New("x") }
func newCluster(config.Place, program) Place   { return nil }
