package config

import "time"

// Log is the table [log]: how long the rows of single requests are kept.
type Log struct {
	Keep    time.Duration
	MaxSize int64 // of the whole file, in bytes
}

// The default size holds ten million requests.
var defaultLog = Log{Keep: 90 * 24 * time.Hour, MaxSize: 2 << 30}

func (l *Log) settings() []setting {
	return []setting{{"keep", One, assign(&l.Keep, parseAge)}, {"max-size", One, assign(&l.MaxSize, parseMaxSize)}}
}
