package notify

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"sbx/internal/ask"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/text/units"
)

const (
	lookInterval = 250 * time.Millisecond

	// News is batched, so that an agent cannot flood a phone. A question cannot
	// wait long, and five seconds is the pace that ntfy allows.
	questionPace = 5 * time.Second
	denialPace   = time.Minute

	// lastWord bounds how long a dead receiver can hold up the end of a run.
	lastWord = 5 * time.Second
)

// A Herald sends the news of one run. It reads the log, so it works with any
// proxy, and nothing in the run waits for it.
type Herald struct {
	Paths    config.Paths
	Settings *config.Config
	Getenv   func(string) string
	DB       *audit.DB
	Run      audit.RunID
	Name     string      // the user's label for the run
	Warn     func(error) // gets the first failure

	start        time.Time
	lastQuestion int64
	judged       map[string]bool // denied hosts that were told of, or are not new
	warned       bool
}

// Start follows the run, which must have made no request yet. The returned
// function sends what is left, with outcome as the news of its end unless that is "".
func (h *Herald) Start() (finish func(outcome string)) {
	if !h.Settings.Notify.IsSet() {
		return func(string) {}
	}
	h.start, h.judged = time.Now().Truncate(time.Millisecond), map[string]bool{}
	sending, giveUp := context.WithCancel(context.Background())
	ended, done := make(chan string), make(chan struct{})
	go func() {
		defer close(done)
		h.follow(sending, ended)
	}()
	return func(outcome string) {
		defer giveUp()
		defer time.AfterFunc(lastWord, giveUp).Stop()
		ended <- outcome
		<-done
	}
}

func (h *Herald) follow(ctx context.Context, ended <-chan string) {
	nextQuestion, nextDenial := h.start, h.start.Add(questionPace)
	for look := time.Tick(lookInterval); ; {
		select {
		case outcome := <-ended:
			m := h.denials()
			if outcome != "" && Wanted(h.Settings, Finished) {
				m = Message{Finished, h.title("finished"), strings.TrimSpace(outcome + "\n" + m.Text), m.Hosts, "#/runs/" + string(h.Run)}
			}
			h.send(ctx, m)
			return
		case now := <-look:
			if now.After(nextQuestion) && h.send(ctx, h.questions()) {
				nextQuestion = now.Add(questionPace)
			}
			if now.After(nextDenial) {
				if nextDenial = now.Add(questionPace); h.send(ctx, h.denials()) {
					nextDenial = now.Add(denialPace)
				}
			}
		}
	}
}

// send reports whether there was anything to send.
func (h *Herald) send(ctx context.Context, m Message) bool {
	if m.Event != "" {
		h.warn(Send(ctx, h.Paths, h.Settings, h.Getenv, m))
	}
	return m.Event != ""
}

func (h *Herald) warn(err error) {
	if err != nil && !h.warned {
		h.warned = true
		h.Warn(err)
	}
}

func (h *Herald) title(what string) string {
	return fmt.Sprintf("sbx: %s %s", cmp.Or(h.Name, "run "+string(h.Run)), what)
}

// questions and denials return the zero Message if there is no news.
func (h *Herald) questions() Message {
	if !Wanted(h.Settings, Question) {
		return Message{}
	}
	waiting, err := ask.Waiting(h.DB)
	h.warn(err)
	var hosts []string
	for _, q := range waiting {
		if q.Run == h.Run && q.ID > h.lastQuestion {
			h.lastQuestion, hosts = q.ID, append(hosts, q.Target.String())
		}
	}
	if hosts == nil {
		return Message{}
	}
	return Message{Question, h.title("is waiting"), units.Count(len(hosts), "new question") + ": see `sbx ask list`", hosts, "#/"}
}

func (h *Herald) denials() Message {
	if !Wanted(h.Settings, Denied) {
		return Message{}
	}
	tally, err := h.DB.Tally(h.Run)
	h.warn(err)
	var hosts []string
	for _, d := range tally.Denied {
		if host := d.Target.Host(); !h.judged[host] {
			h.judged[host], hosts = true, append(hosts, host)
		}
	}
	first, err := h.DB.FirstSeen(hosts)
	h.warn(err)
	if hosts = slices.DeleteFunc(hosts, func(host string) bool { return first[host].Before(h.start) }); len(hosts) == 0 {
		return Message{}
	}
	return Message{Denied, h.title("was denied"), units.Count(len(hosts), "new host") + " denied: see `sbx report`", hosts, "#/denied"}
}
