package fork

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"
	"unicode"

	"sbx/internal/audit"
	"sbx/internal/hint"
)

// A LogQuery chooses among the transcripts of a batch.
type LogQuery struct {
	Number int  // of one fork; 0 for all
	Raw    bool // the agent's own stream of events
	Follow bool // go on until the forks have ended
}

const (
	followInterval = 200 * time.Millisecond
	maxLogLine     = 64 << 10
)

// Logs passes on the transcripts line by line, with their line breaks. A line of
// over 64 KiB comes in pieces. The text is valid only during the call.
func (r Records) Logs(ctx context.Context, b audit.Batch, q LogQuery, emit func(number int, text []byte) error) error {
	tails := map[int]*logTail{}
	for {
		forks, err := q.choose(b)
		if err != nil {
			return err
		}
		// The statuses are older than what is read, so the last lines are not missed.
		last := !q.Follow || !slices.ContainsFunc(forks, func(f audit.Fork) bool { return !f.Status.Ended() })
		for _, f := range forks {
			if tails[f.Number] == nil {
				tails[f.Number] = new(logTail)
			}
			err := tails[f.Number].read(q.path(f), last, func(text []byte) error { return emit(f.Number, text) })
			if err != nil {
				return err
			}
		}
		if last {
			if !slices.ContainsFunc(forks, func(f audit.Fork) bool { return tails[f.Number].found }) {
				return q.missing(b)
			}
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(followInterval):
		}
		if b, err = r.Batch(b.ID); err != nil {
			return err
		}
	}
}

func (q LogQuery) choose(b audit.Batch) ([]audit.Fork, error) {
	if q.Number == 0 {
		return b.Forks, nil
	}
	f, err := Numbered(b, q.Number)
	return []audit.Fork{f}, err
}

func (q LogQuery) path(f audit.Fork) string {
	if q.Raw && f.Log != "" {
		return strings.TrimSuffix(f.Log, ".log") + ".jsonl"
	}
	return f.Log
}

func (q LogQuery) missing(b audit.Batch) error {
	if q.Raw {
		return hint.With(fmt.Errorf("there is no such stream of events in %s", b.Dir),
			"only a fork that has started has one, and `sbx fork clean` removes it")
	}
	return hint.With(fmt.Errorf("there is no such log in %s", b.Dir), "`sbx fork clean` removes a batch's logs")
}

// A logTail remembers how much of a growing file has been read.
type logTail struct {
	offset int64
	found  bool
}

// read leaves an unfinished line for the next time, unless this is the last.
func (t *logTail) read(path string, last bool, emit func([]byte) error) error {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	t.found = true
	info, err := file.Stat()
	if err != nil || info.Size() <= t.offset {
		return err
	}
	// It stops at the present size, so that a busy fork does not starve the others.
	lines := bufio.NewReaderSize(io.NewSectionReader(file, t.offset, info.Size()-t.offset), maxLogLine)
	for {
		text, err := lines.ReadSlice('\n')
		switch {
		case errors.Is(err, io.EOF):
			if !last || len(text) == 0 {
				return nil
			}
		case err != nil && !errors.Is(err, bufio.ErrBufferFull):
			return err
		}
		t.offset += int64(len(text))
		if err := emit(text); err != nil {
			return err
		}
	}
}

// logName returns BRANCH-fork-N-TIMESTAMP.log, as a name that needs no quotes.
func logName(branch string, number int, at time.Time) string {
	branch = strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || r == '.' || r == '_' {
			return r
		}
		return '-'
	}, branch)
	branch = strings.ToValidUTF8(branch[:min(len(branch), 150)], "")
	return fmt.Sprintf("%s-fork-%d-%s.log", branch, number, at.Format("20060102-150405"))
}
