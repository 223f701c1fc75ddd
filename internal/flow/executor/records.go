package executor

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"sbx/internal/agent/headless"
	"sbx/internal/agent/worklog"
	"sbx/internal/audit"
	"sbx/internal/text/printable"
)

// The files of the records. The prompts are prompt.txt, prompt-2.txt and so on.
const (
	logFile      = "log.txt"
	streamFile   = "stream.jsonl"
	outputFile   = "output.json"
	requestsFile = "requests.jsonl"
)

// records are what is kept of an agent's or a command's work, in a directory and
// in sbx's log.
type records struct {
	db  *audit.DB
	dir string
	log *worklog.Log

	mu  sync.Mutex
	err error // of the first record that could not be written
}

func openRecords(db *audit.DB, dir string) (*records, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	r := &records{db: db, dir: dir}
	r.log = worklog.New(filepath.Join(dir, logFile), filepath.Join(dir, streamFile), r.keepError)
	return r, nil
}

// close logs and returns the work's error. Work whose records are incomplete has
// failed too, since a person approves it by them.
func (r *records) close(err error) error {
	if err != nil {
		r.log.Note("error", worklog.Clip(err.Error(), maxErrorText))
	}
	r.log.Close()
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil && r.err != nil {
		return fmt.Errorf("cannot keep its records: %w", r.err)
	}
	return err
}

// keepError keeps the first error for close.
func (r *records) keepError(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err == nil {
		r.err = err
	}
}

func (r *records) noteCommand(command []string) { r.log.Note("command", printable.Command(command)) }

func (r *records) saveCost(run audit.RunID, cost *headless.USD) {
	r.keepError(r.db.RecordSpend(run, (*float64)(cost)))
}

// savePrompt takes the first free name, so that no earlier prompt is lost.
func (r *records) savePrompt(prompt string) error {
	name := "prompt.txt"
	for n := 2; ; n++ {
		f, err := os.OpenFile(filepath.Join(r.dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if errors.Is(err, fs.ErrExist) {
			name = fmt.Sprintf("prompt-%d.txt", n)
			continue
		} else if err != nil {
			return err
		}
		r.log.Note("prompt", name)
		_, err = f.WriteString(prompt)
		return errors.Join(err, f.Close())
	}
}

func (r *records) saveOutput(output json.RawMessage) error {
	return os.WriteFile(filepath.Join(r.dir, outputFile), fmt.Appendf(nil, "%s\n", output), 0o600)
}

// saveRequests copies the run's requests, since sbx's log deletes old ones.
func (r *records) saveRequests(run audit.RunID) {
	f, err := os.OpenFile(filepath.Join(r.dir, requestsFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		r.keepError(err)
		return
	}
	out := json.NewEncoder(f)
	err = r.db.Read(audit.Filter{Run: run}, func(page []audit.Entry) error {
		for _, e := range page {
			if err := out.Encode(e.JSON()); err != nil {
				return err
			}
		}
		return nil
	})
	r.keepError(errors.Join(err, f.Close()))
}

// LogEnd is worklog.End for the records in dir and those of its steps, the oldest first.
func LogEnd(dir string, limit int64) (text []byte, cut bool, err error) {
	logs, _ := fs.Glob(os.DirFS(dir), "*/"+logFile) // the pattern is valid
	written := func(name string) time.Time {
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil {
			return info.ModTime()
		}
		return time.Time{}
	}
	logs = slices.SortedStableFunc(slices.Values(append(logs, logFile)), func(a, b string) int { return written(a).Compare(written(b)) })
	for _, name := range slices.Backward(logs) {
		var part []byte
		part, cut, err = worklog.End(filepath.Join(dir, name), limit-int64(len(text)))
		if text = append(part, text...); cut || err != nil {
			break
		}
	}
	return text, cut, err
}
