package config

import (
	"fmt"
	"time"

	"sbx/internal/hint"
	"sbx/internal/text/units"
)

// Keep is the table [keep]: for how long the files of ended work stay, and how much
// they may take in all. Plans have [Plan.KeepBackups].
type Keep struct {
	Snapshots, Output, Forks, Flows time.Duration
	Homes                           time.Duration // of projects that are gone
	MaxSize                         int64
}

const month = 30 * 24 * time.Hour

var defaultKeep = Keep{Snapshots: month, Output: month, Forks: month, Flows: month, Homes: month, MaxSize: 20 << 30}

func (k *Keep) settings() []setting {
	return []setting{
		{"snapshots", One, assign(&k.Snapshots, parseAge)},
		{"output", One, assign(&k.Output, parseAge)},
		{"forks", One, assign(&k.Forks, parseAge)},
		{"flows", One, assign(&k.Flows, parseAge)},
		{"homes", One, assign(&k.Homes, parseAge)},
		{"max-size", One, assign(&k.MaxSize, parseMaxSize)},
	}
}

// A smaller value is more likely a mistake, such as "3m" for three months, and
// what it deletes cannot be restored.
const (
	minAge     = 24 * time.Hour
	minMaxSize = 1 << 20
)

func parseAge(value string) (time.Duration, error) {
	age, err := units.ParseDuration(value)
	if err == nil && age < minAge {
		err = hint.With(fmt.Errorf("%q is less than a day", value), `write days or weeks, such as "90d" or "12w"`)
	}
	return age, err
}

func parseMaxSize(value string) (int64, error) {
	size, err := units.ParseBytes(value)
	if err == nil && size < minMaxSize {
		err = hint.With(fmt.Errorf("%q is less than %s", value, units.Bytes(minMaxSize)), `write it with a unit, such as "500M" or "2G"`)
	}
	return size, err
}
