package fork

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"sbx/internal/agent/worklog"
	"sbx/internal/audit"
	"sbx/internal/control"
	"sbx/internal/notify"
	"sbx/internal/text/units"
	"sbx/internal/workspace/checkout"
)

// A Watcher follows a batch. Its functions are optional, and are called one at a time.
type Watcher struct {
	Begun   func(audit.Batch)                   // the logs exist, and no fork has started
	Changed func(f audit.Fork, activity string) // activity is one printable line, or empty
}

// Run runs the forks and returns their records. A fork's failure is in its
// record, and stops no other. When ctx ends, the forks are stopped and their work
// is brought back. An error means that no fork started.
func (b *Batch) Run(ctx context.Context, watch Watcher) (audit.Batch, error) {
	record := b.newRecord()
	id, end, err := b.db.StartBatch(record)
	if err != nil {
		return audit.Batch{}, err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	endControl, err := control.Listen(b.options.Job.Paths, control.Work{Kind: control.Batch, ID: string(id)}, control.Handlers{Stop: stop})
	if err != nil {
		b.options.Job.Warn(err)
	}
	defer endControl()
	defer end()
	record.ID, record.Dir = id, Dir(b.options.Job.Paths, id)

	r := &batchRun{Batch: b, watch: watch, record: record}
	r.removals.SetLimit(b.parallel)
	defer func() { _ = r.removals.Wait() }() // they warn of their own failures
	if err := r.begin(); err != nil {
		return audit.Batch{}, err
	}
	money := &budget{total: toMicros(b.options.TotalBudget), each: toMicros(b.options.Budget)}
	schedule(ctx, r.forks, b.parallel, money)

	rank(r.record.Forks)
	for _, f := range r.forks {
		if f.row.Rank > 0 {
			f.save(func(*audit.Fork) {})
		}
	}
	r.publish(ctx)
	r.notify(context.WithoutCancel(ctx))
	r.record.Alive = false
	return r.record, nil
}

func (b *Batch) newRecord() audit.Batch {
	record := audit.Batch{
		Repo: b.repo.Dir, GitDir: b.repo.GitDir, URL: b.repo.URL,
		Base: string(b.start.Commit), BaseBranch: b.start.Branch,
		Check: b.options.Check, Started: time.Now(), Alive: true,
	}
	for i, r := range b.requests {
		record.Forks = append(record.Forks, audit.Fork{
			Number: i + 1, Status: audit.ForkWaiting, Branch: b.branches[i],
			Agent: string(r.Agent), Model: r.Model, Prompt: r.Prompt,
		})
	}
	return record
}

// A batchRun is a Batch that is running.
type batchRun struct {
	*Batch
	forks    []*fork
	removals errgroup.Group

	mu     sync.Mutex
	watch  Watcher
	record audit.Batch

	suggestSetup sync.Once
	warnUnsaved  sync.Once // a log that cannot be written is worth one warning
}

// begin makes the forks and their log files.
func (r *batchRun) begin() error {
	logs := filepath.Join(r.record.Dir, "logs")
	if err := os.MkdirAll(logs, 0o700); err != nil {
		return err
	}
	for i, request := range r.requests {
		row := &r.record.Forks[i]
		row.Log = filepath.Join(logs, logName(r.options.Branch, row.Number, r.record.Started))
		f := &fork{
			batch: r, row: row, request: request,
			dir: filepath.Join(r.record.Dir, strconv.Itoa(row.Number)),
			log: worklog.New(row.Log, strings.TrimSuffix(row.Log, ".log")+".jsonl", r.options.Job.Warn),
		}
		if err := f.log.Create(); err != nil {
			return err
		}
		r.store(*row)
		r.forks = append(r.forks, f)
	}
	if r.watch.Begun != nil {
		record := r.record
		record.Forks = slices.Clone(record.Forks)
		r.watch.Begun(record)
	}
	return nil
}

// store saves f in the log. A failure stops nothing, since the work matters more.
func (r *batchRun) store(f audit.Fork) {
	if err := r.db.SaveFork(r.record.ID, f); err != nil {
		r.warnUnsaved.Do(func() { r.options.Job.Warn(fmt.Errorf("cannot record fork %d: %w", f.Number, err)) })
	}
}

// remove deletes a checkout in the background, so that the next fork need not wait.
func (r *batchRun) remove(dir string) {
	r.removals.Go(func() error {
		if err := checkout.Remove(dir); err != nil {
			r.options.Job.Warn(err)
		}
		return nil
	})
}

// publish pushes the results one by one, as GitHub asks of its clients.
func (r *batchRun) publish(ctx context.Context) {
	if r.publisher == nil {
		return
	}
	for _, f := range r.forks {
		if ctx.Err() != nil || f.row.Tip == "" {
			continue
		}
		published := f.update("publishing", func(*audit.Fork) {})
		err := r.publisher.publish(ctx, &r.record, &published, f.answer)
		f.save(func(row *audit.Fork) { *row = published })
		if err != nil {
			f.fail(err)
		} else if published.Pushed {
			f.log.Note("published", cmp.Or(published.PullRequest, published.Branch))
		}
		f.log.Close()
	}
}

// notify sends one notification for the whole batch.
func (r *batchRun) notify(ctx context.Context) {
	if j := r.options.Job; j.Config != nil && notify.Wanted(j.Config, notify.Finished) {
		if err := notify.Send(ctx, j.Paths, j.Config, j.Getenv, notification(r.record)); err != nil {
			j.Warn(err)
		}
	}
}

// notification holds only what sbx counted itself. A sandbox can choose even the
// reported cost, and could leak data through it.
func notification(b audit.Batch) notify.Message {
	t := Totals(b)
	m := notify.Message{
		Event: notify.Finished,
		Page:  fmt.Sprintf("#/forks/%s", b.ID),
		Title: fmt.Sprintf("sbx: batch %s has ended", b.ID),
		Text:  fmt.Sprintf("%d of %s done", t.Done, units.Count(t.Forks, "fork")),
	}
	if b.Check != "" {
		m.Text += fmt.Sprintf(", %d passed the check", t.Passed)
	}
	if t.Denied > 0 {
		m.Text += ", " + units.Count(t.Denied, "host") + " denied"
	}
	m.Text += fmt.Sprintf("\nsbx fork show %s", b.ID)
	for _, f := range b.Forks {
		m.Hosts = append(m.Hosts, f.Denied...)
	}
	slices.Sort(m.Hosts)
	m.Hosts = slices.Compact(m.Hosts)
	return m
}
