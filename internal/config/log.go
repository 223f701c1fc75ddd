package config

import (
	"fmt"
	"time"

	"sbx/internal/hint"
	"sbx/internal/text/units"
)

// Log is the table [log]: how long the rows of single requests are kept.
type Log struct {
	Keep    time.Duration
	MaxSize int64 // of the whole file, in bytes
}

// The default size holds ten million requests.
var defaultLog = Log{Keep: 90 * 24 * time.Hour, MaxSize: 2 << 30}

// A smaller value is more likely a mistake, such as "3m" for three months, and
// what it deletes cannot be restored.
const (
	minKeep    = 24 * time.Hour
	minLogSize = 1 << 20
)

func (l *Log) settings() []setting {
	return []setting{
		{"keep", One, func(value string) (err error) {
			if l.Keep, err = units.ParseDuration(value); err == nil && l.Keep < minKeep {
				err = hint.With(fmt.Errorf("%q is less than a day", value), `write days or weeks, such as "90d" or "12w"`)
			}
			return err
		}},
		{"max-size", One, func(value string) (err error) {
			if l.MaxSize, err = units.ParseBytes(value); err == nil && l.MaxSize < minLogSize {
				err = hint.With(fmt.Errorf("%q is less than %s", value, units.Bytes(minLogSize)), `write it with a unit, such as "500M" or "2G"`)
			}
			return err
		}},
	}
}
