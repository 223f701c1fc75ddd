package tighten

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"time"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/text/units"
)

// Propose reads the list called name in dir and its history, and tightens it.
// db is nil if there is no log: expired and shadowed entries need none.
func Propose(db *audit.DB, dir, name string, since time.Time, o Options) (*Proposal, error) {
	list, err := Read(dir, name)
	if err != nil {
		return nil, err
	}
	if len(list.Own) == 0 && len(list.Includes) == 0 { // a mistyped name must not pass for a tight list
		if _, err := allowlists.Load(allowlists.Source{Dir: dir, Lists: []string{name}}); err != nil {
			return nil, err
		}
	}
	if db == nil {
		return Tighten(list, NewHistory(name, since, nil, nil), o)
	}
	history, err := ReadHistory(db, name, since)
	if err == nil && o.MinHistory > 0 {
		o.Newcomers, err = Newcomers(db, list, history, o.Now.Add(-o.MinHistory))
	}
	if err != nil {
		return nil, err
	}
	return Tighten(list, history, o)
}

// Why says what the proposal does and rests on, for the list's history.
func (p *Proposal) Why(now time.Time) string {
	return fmt.Sprintf("%s, by %s in %s", p.Summary(), units.Count(p.Runs, "run"), units.Duration(now.Sub(p.Since)))
}

// Digest identifies the changes. It leaves out their evidence, which grows with
// every request.
func (p *Proposal) Digest() string {
	sum := sha256.New()
	fmt.Fprintf(sum, "%q\n", p.List)
	for _, c := range p.Changes {
		fmt.Fprintf(sum, "- %q %t\n", c.Entry, c.Deny)
		for _, line := range c.Into {
			fmt.Fprintf(sum, "+ %q %t %t %d\n", line.Entry, line.Deny, line.Private, line.Expires.Unix())
		}
	}
	return hex.EncodeToString(sum.Sum(nil))
}
