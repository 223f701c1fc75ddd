package inbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"sbx/internal/plan"
	"sbx/internal/plan/store"
	"sbx/internal/statefile"
	"sbx/internal/text/printable"
)

const reasonSuffix = ".reason.txt"

// A Result is what became of a file in an inbox. The agent chose its name, and
// parts of the reasons.
type Result struct {
	Name       string   `json:"name"`
	Plan       store.ID `json:"plan,omitempty"`        // "" if the file was set aside
	Reasons    []string `json:"reasons,omitempty"`     // why it was
	ReasonFile string   `json:"reason_file,omitempty"` // where they are kept, beside the file
}

// String describes the result to the user, in one line.
func (r Result) String() string {
	if r.Plan != "" {
		return fmt.Sprintf("%s is plan %s; see `sbx plan show %[2]s`", printable.Word(r.Name), r.Plan)
	}
	return fmt.Sprintf("set aside %s: %s (see %s)", printable.Word(r.Name), printable.Line(r.Reasons[0]), printable.Line(r.ReasonFile))
}

// text is the reply to the agent, and the content of the reason's file.
func (r Result) text() []byte {
	if r.Plan != "" {
		return fmt.Appendf(nil, "submitted as plan %s\n", r.Plan)
	}
	text := fmt.Appendf(nil, "set aside: %s\n", printable.Word(r.Name))
	for _, reason := range r.Reasons {
		text = fmt.Appendf(text, "  %s\n", printable.Line(reason))
	}
	return text
}

func reasons(problems plan.Problems) []string {
	var all []string
	for _, p := range problems {
		text := p.String()
		if p.Hint != "" {
			text += "; " + p.Hint
		}
		all = append(all, text)
	}
	return all
}

func (c *collector) refusal(slot, name string, reasons ...string) Result {
	return Result{Name: name, Reasons: reasons, ReasonFile: filepath.Join(c.aside, filepath.Base(string(c.dir))+"-"+slot+reasonSuffix)}
}

// record writes the reason file and the reply to the agent, and then stores the result.
func (c *collector) record(slot string, r Result) error {
	if r.Plan == "" {
		if err := os.MkdirAll(c.aside, 0o700); err != nil {
			return err
		}
		if err := statefile.Write(r.ReasonFile, r.text(), 0o600); err != nil {
			return err
		}
	}
	if isPlanName(r.Name) {
		// A reply is optional: a name too long for one must not hold up the inbox.
		_ = statefile.Write(filepath.Join(c.dir.replies(), strings.TrimSuffix(r.Name, filepath.Ext(r.Name))+".txt"), r.text(), 0o600)
	}
	stored := r
	if strings.ToValidUTF8(r.Name, "") != r.Name {
		stored.Name = printable.Line(r.Name)
	}
	if err := statefile.WriteJSON(filepath.Join(c.dir.results(), slot), stored); err != nil {
		return err
	}
	c.fresh = append(c.fresh, r)
	return nil
}

func (d inboxDir) result(slot string) (Result, error) {
	return statefile.ReadJSON[Result](filepath.Join(d.results(), slot), format)
}

func (d inboxDir) allResults() ([]Result, error) {
	var all []Result
	for n := range maxFiles + 1 {
		switch r, err := d.result(slotName(n + 1)); {
		case err == nil:
			all = append(all, r)
		case !errors.Is(err, fs.ErrNotExist):
			return all, err
		}
	}
	return all, nil
}
