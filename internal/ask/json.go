package ask

import "sbx/internal/audit"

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
	Reason   string      `json:"agent_reason"`
}

// JSON returns q in its published form.
func JSON(q Question) QuestionJSON {
	return QuestionJSON{
		q.ID, q.Run, q.Target.Host(), q.Target.Port(), audit.Timestamp(q.Asked), audit.Timestamp(q.Deadline),
		q.Requests, q.List, append([]string{}, q.Cautions...), q.Reason,
	}
}
