package ask

import (
	"fmt"
	"time"

	"sbx/internal/audit"
	"sbx/internal/text/units"
)

// QuestionJSON is a question as the commands and the API give it.
type QuestionJSON struct {
	ID       int64       `json:"id"`
	Run      audit.RunID `json:"run"`
	Host     string      `json:"host"`
	Port     uint16      `json:"port"`
	Asked    string      `json:"asked"`
	Deadline string      `json:"deadline"`
	Requests int         `json:"requests"`
	List     string      `json:"list"`
	Cautions []string    `json:"cautions"`
}

// JSON returns q in its published form.
func JSON(q Question) QuestionJSON {
	return QuestionJSON{
		q.ID, q.Run, q.Target.Host(), q.Target.Port(), audit.Timestamp(q.Asked), audit.Timestamp(q.Deadline),
		q.Requests, q.List, append([]string{}, q.Cautions...),
	}
}

// Describe says what giving a to q has done.
func (a Answer) Describe(q Question) string {
	done := "denied"
	if a.Approve {
		done = "approved"
	}
	switch {
	case a.Span == Once:
		return fmt.Sprintf("%s %s once, for %s of run %s", done, q.Target, units.Count(q.Requests, "request"), q.Run)
	case a.Span == ForRun:
		return fmt.Sprintf("%s %s for the rest of run %s", done, q.Target.Pattern(), q.Run)
	case a.TTL == 0:
		return fmt.Sprintf("%s %s for good (%s.toml), in answer to run %s", done, q.Target.Pattern(), q.List, q.Run)
	}
	return fmt.Sprintf("%s %s for %s (%s.toml), in answer to run %s", done, q.Target.Pattern(), units.Duration(a.TTL.Round(time.Second)), q.List, q.Run)
}
