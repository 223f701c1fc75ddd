package turn

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"sbx/internal/agent/headless"
	"sbx/internal/agent/worklog"
	"sbx/internal/audit"
	"sbx/internal/flow/site"
	"sbx/internal/job"
	"sbx/internal/text/printable"
)

// The files of a turn's folder. Its prompts are prompt.txt, prompt-2.txt and so on.
const (
	LogFile      = "log.txt"
	streamFile   = "stream.jsonl"
	outputFile   = "output.json"
	requestsFile = "requests.jsonl"
)

// records are what is kept of a turn, in its folder and in sbx's log.
type records struct {
	db  *audit.DB
	dir string
	log *worklog.Log

	showing sync.Mutex
	doing   func(string)

	mu   sync.Mutex
	lost error // the first record that could not be written
}

func openRecords(db *audit.DB, dir string, doing func(string)) (*records, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	r := &records{db: db, dir: dir, doing: doing}
	r.log = worklog.New(filepath.Join(dir, LogFile), filepath.Join(dir, streamFile), r.check)
	return r, nil
}

// close returns the turn's error. One whose records are incomplete has failed,
// since a person approves the work by them.
func (r *records) close(err error) error {
	if err != nil {
		r.log.Note("error", worklog.Clip(err.Error(), maxFault))
	}
	r.log.Close()
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil && r.lost != nil {
		return fmt.Errorf("cannot keep its records: %w", r.lost)
	}
	return err
}

func (r *records) check(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lost == nil {
		r.lost = err
	}
}

func (r *records) show(doing string) {
	r.showing.Lock()
	defer r.showing.Unlock()
	if r.doing != nil && doing != "" {
		r.doing(doing)
	}
}

// run runs the task, and keeps its command line and its requests.
func (r *records) run(ctx context.Context, s Site, t site.Task, o job.AgentOptions) (job.AgentResult, error) {
	r.log.Note("command", printable.Command(t.Command))
	o.Log = r.log
	o.OnEvent = func(_ headless.Event, headline string) { r.show(headline) }
	o.OnDenied = func(hostPort string) { r.show(worklog.Headline("denied " + hostPort)) }
	outcome, err := s.Run(ctx, t, o)
	if outcome.ID != "" {
		r.check(r.saveRequests(outcome.ID))
	}
	return outcome, err
}

func (r *records) spend(run audit.RunID, cost *headless.USD) {
	r.check(r.db.RecordSpend(run, (*float64)(cost)))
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

// saveRequests copies the run's requests, as the log forgets old ones.
func (r *records) saveRequests(run audit.RunID) error {
	f, err := os.OpenFile(filepath.Join(r.dir, requestsFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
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
	return errors.Join(err, f.Close())
}
