package notify

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/text/printable"
	"sbx/internal/text/units"
)

const (
	pollInterval = 250 * time.Millisecond

	// Messages are batched, so that an agent cannot flood a phone. A question cannot
	// wait long, and five seconds is the pace that ntfy allows.
	questionInterval = 5 * time.Second
	denialInterval   = time.Minute

	// finishTimeout bounds how long a dead receiver can hold up the end of a run.
	finishTimeout = 5 * time.Second
)

// A Notifier sends the notifications of one run. It reads the log, so it works
// with any proxy, and nothing in the run waits for it.
type Notifier struct {
	Paths    config.Paths
	Settings *config.Config
	Getenv   func(string) string
	DB       *audit.DB
	Run      audit.RunID
	Name     string      // the user's label for the run
	Project  string      // the name of its directory
	Warn     func(error) // gets the first failure

	start        time.Time
	lastQuestion int64
	seenHosts    map[string]bool // denied hosts that have been reported, or are not new
	warned       bool
}

// An Ending is the news of a run's end. The zero Ending is none.
type Ending struct {
	Outcome audit.Outcome
	Text    string
}

// Start follows the run, which must have made no request yet. The returned
// function sends what is left, with the ending.
func (n *Notifier) Start() (finish func(Ending)) {
	if !n.Settings.Notify.IsSet() {
		return func(Ending) {}
	}
	n.start, n.seenHosts = time.Now().Truncate(time.Millisecond), map[string]bool{}
	sending, cancel := context.WithCancel(context.Background())
	ended, done := make(chan Ending), make(chan struct{})
	go func() {
		defer close(done)
		n.follow(sending, ended)
	}()
	return func(ending Ending) {
		defer cancel()
		defer time.AfterFunc(finishTimeout, cancel).Stop()
		ended <- ending
		<-done
	}
}

// Finish sends the ending of a run that was never followed. DB is not needed.
func (n *Notifier) Finish(ctx context.Context, ending Ending) {
	ctx, cancel := context.WithTimeout(ctx, finishTimeout)
	defer cancel()
	n.send(ctx, n.withEnding(Message{}, ending))
}

func (n *Notifier) withEnding(denials Message, e Ending) Message {
	if e.Outcome == "" || !Wanted(n.Settings, Finished) {
		return denials
	}
	return Message{Finished, n.title(e.Outcome.Phrase()), strings.TrimSpace(e.Text + "\n" + denials.Text), denials.Hosts, "#/runs/" + string(n.Run)}
}

func (n *Notifier) follow(ctx context.Context, ended <-chan Ending) {
	nextQuestion, nextDenial := n.start, n.start.Add(questionInterval)
	for poll := time.Tick(pollInterval); ; {
		select {
		case ending := <-ended:
			n.send(ctx, n.withEnding(n.denials(), ending))
			return
		case now := <-poll:
			if now.After(nextQuestion) && n.send(ctx, n.questions()) {
				nextQuestion = now.Add(questionInterval)
			}
			if now.After(nextDenial) {
				if nextDenial = now.Add(questionInterval); n.send(ctx, n.denials()) {
					nextDenial = now.Add(denialInterval)
				}
			}
		}
	}
}

// send reports whether there was anything to send.
func (n *Notifier) send(ctx context.Context, m Message) bool {
	if m.Event != "" {
		n.warn(Send(ctx, n.Paths, n.Settings, n.Getenv, m))
	}
	return m.Event != ""
}

func (n *Notifier) warn(err error) {
	if err != nil && !n.warned {
		n.warned = true
		n.Warn(err)
	}
}

func (n *Notifier) title(what string) string {
	subject := cmp.Or(n.Name, strings.TrimSpace("run "+string(n.Run)))
	if n.Project != "" {
		subject += " in " + printable.Line(n.Project)
	}
	return fmt.Sprintf("sbx: %s %s", subject, what)
}

// questions and denials return the zero Message if there is nothing new.
func (n *Notifier) questions() Message {
	if !Wanted(n.Settings, Question) {
		return Message{}
	}
	waiting, err := n.DB.WaitingQuestions()
	n.warn(err)
	var hosts []string
	for _, q := range waiting {
		if q.Run == n.Run && q.ID > n.lastQuestion {
			n.lastQuestion, hosts = q.ID, append(hosts, q.Target.String())
		}
	}
	if hosts == nil {
		return Message{}
	}
	return Message{Question, n.title("is waiting"), units.Count(len(hosts), "new question") + ": see `sbx ask list`", hosts, "#/"}
}

func (n *Notifier) denials() Message {
	if !Wanted(n.Settings, Denied) {
		return Message{}
	}
	tally, err := n.DB.Tally(n.Run)
	n.warn(err)
	var hosts []string
	for _, d := range tally.Denied {
		if host := d.Target.Host(); !n.seenHosts[host] {
			n.seenHosts[host], hosts = true, append(hosts, host)
		}
	}
	first, err := n.DB.FirstSeen(hosts)
	n.warn(err)
	if hosts = slices.DeleteFunc(hosts, func(host string) bool { return first[host].Before(n.start) }); len(hosts) == 0 {
		return Message{}
	}
	return Message{Denied, n.title("was denied"), units.Count(len(hosts), "new host") + " denied: see `sbx report`", hosts, "#/denied"}
}
