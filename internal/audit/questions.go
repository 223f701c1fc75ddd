package audit

import (
	"database/sql"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"sbx/allowlists"
)

// A closed question is kept only so that a late answer gets its final state.
const (
	questionLifetime = 24 * time.Hour
	keptQuestions    = 1000
)

// A QuestionState says what has become of a question. Only Waiting ever changes.
type QuestionState string

// The states of a question.
const (
	Waiting        QuestionState = "waiting"
	ApprovedOnce   QuestionState = "approved"
	ApprovedForRun QuestionState = "approved-for-run"
	RefusedOnce    QuestionState = "refused"
	RefusedForRun  QuestionState = "refused-for-run"
	Settled        QuestionState = "settled" // by a rule, or by the answer to another question
	TimedOut       QuestionState = "timed-out"
	Withdrawn      QuestionState = "withdrawn"
)

// A Question stands for the requests that one run has waiting for one target.
type Question struct {
	ID              int64
	Run             RunID
	Target          allowlists.Target
	Asked, Deadline time.Time
	Dir, List       string   // the run's editable list, whose name is "" if it has none
	Cautions        []string // what speaks against the target
	Requests        int
	State           QuestionState
	Reason          string // from the run's HostRequest for the host, if it has left one
}

// AddQuestion stores q as waiting, returns its ID, and clears old questions.
func (db *DB) AddQuestion(q Question) (id int64, err error) {
	err = db.write(func(tx *sql.Tx) error {
		err := tx.QueryRow(`INSERT INTO questions (run, host, port, asked, deadline, dir, list, cautions, requests, state)
			VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 'waiting') RETURNING id`,
			q.Run, q.Target.Host(), q.Target.Port(), q.Asked.UnixMilli(), q.Deadline.UnixMilli(),
			q.Dir, q.List, jsonArray(q.Cautions), q.Requests).Scan(&id)
		if err == nil {
			_, err = tx.Exec(`DELETE FROM questions WHERE deadline < ? OR state != 'waiting' AND id <= ?`,
				q.Asked.Add(-questionLifetime).UnixMilli(), id-keptQuestions)
		}
		return err
	})
	return id, err
}

// SetRequests updates a question's count, and reports whether it was waiting.
func (db *DB) SetRequests(id int64, requests int) (bool, error) {
	return db.changeQuestion(`UPDATE questions SET requests = ? WHERE id = ? AND state = 'waiting'`, requests, id)
}

// CloseQuestion gives a question its last state, and reports whether it was
// waiting. Of several who try at once, exactly one gets true.
func (db *DB) CloseQuestion(id int64, state QuestionState) (bool, error) {
	return db.changeQuestion(`UPDATE questions SET state = ? WHERE id = ? AND state = 'waiting'`, state, id)
}

func (db *DB) changeQuestion(query string, args ...any) (changed bool, err error) {
	err = db.write(func(tx *sql.Tx) (err error) {
		changed, err = changesRows(tx, query, args...)
		return err
	})
	return err == nil && changed, err
}

// ErrNoQuestion is the error for one that was never asked, or has been cleared.
var ErrNoQuestion = errors.New("there is no such question")

// Question returns one question as it stands.
func (db *DB) Question(id int64) (Question, error) {
	found, err := db.questions(`id = ?`, id)
	if err != nil {
		return Question{}, err
	}
	if len(found) == 0 {
		return Question{}, ErrNoQuestion
	}
	return found[0], nil
}

// QuestionsAbout returns the questions about host, oldest first.
func (db *DB) QuestionsAbout(host string) ([]Question, error) {
	return db.questions(`host = ?`, host)
}

// LastingAnswers returns the questions that were answered for the rest of a run, oldest first.
func (db *DB) LastingAnswers(run RunID) ([]Question, error) {
	return db.questions(`run = ? AND state IN ('approved-for-run', 'refused-for-run')`, run)
}

// WaitingQuestions returns those that can be answered, oldest first.
func (db *DB) WaitingQuestions() (waiting []Question, err error) {
	found, err := db.questions(`state = 'waiting' AND deadline > ?`, time.Now().UnixMilli())
	for _, q := range found {
		if q.State == Waiting {
			waiting = append(waiting, q)
		}
	}
	return waiting, err
}

// TimedOutQuestions returns those of the last day that nobody answered, oldest first.
func (db *DB) TimedOutQuestions() ([]Question, error) {
	found, err := db.questions(`state IN ('timed-out', 'waiting') AND deadline > ?`, time.Now().Add(-questionLifetime).UnixMilli())
	return slices.DeleteFunc(found, func(q Question) bool { return q.State != TimedOut }), err
}

// questions gives a question that was left waiting, by a process that is dead
// or suspended, the state that it should have by now.
func (db *DB) questions(condition string, arg any) ([]Question, error) {
	found, err := collect(db.sql, scanQuestion, `SELECT id, run, host, port, asked, deadline, dir, list, cautions, requests, state,
		coalesce((SELECT reason FROM host_requests AS h JOIN runs ON runs.id = h.run
			WHERE public_id = questions.run AND h.host = questions.host ORDER BY h.port != questions.port, time DESC), '')
		FROM questions WHERE `+condition+` ORDER BY id`, arg)
	for i, q := range found {
		switch {
		case q.State != Waiting:
		case !isAlive(db.path, runByte(q.Run)):
			found[i].State = Withdrawn
		case !time.Now().Before(q.Deadline):
			found[i].State = TimedOut
		}
	}
	return found, err
}

func scanQuestion(rows *sql.Rows) (q Question, err error) {
	var (
		host            string
		port            uint16
		asked, deadline int64
		cautions        []byte
	)
	if err := rows.Scan(&q.ID, &q.Run, &host, &port, &asked, &deadline, &q.Dir, &q.List, &cautions, &q.Requests, &q.State, &q.Reason); err != nil {
		return q, err
	}
	q.Asked, q.Deadline = time.UnixMilli(asked), time.UnixMilli(deadline)
	q.Target, err = parseTarget(host, port)
	return q, errors.Join(err, json.Unmarshal(cautions, &q.Cautions))
}
