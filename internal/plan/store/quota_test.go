package store

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"sbx/internal/statefile"
)

func TestPlansFromTheAPIAreBounded(t *testing.T) {
	for name, fill := range map[string]func(*Store, Record){
		"in number": func(s *Store, r Record) {
			for range maxAPIPlans - 1 {
				r.ID = ID(statefile.NewLongID())
				check(os.Mkdir(string(s.planDir(r.ID)), 0o700))
				check(s.planDir(r.ID).writeRecord(r))
			}
		},
		"in size": func(s *Store, r Record) { check(os.Truncate(s.planDir(r.ID).base(), maxAPIBytes)) },
	} {
		t.Run(name, func(t *testing.T) {
			h := newHome(t, "[plan]\nroots = [\"~/project\"]\n")
			s := h.store(t)
			submit := func(kind OriginKind) (Record, error) {
				text := fmt.Sprintf(`{"root": %q, "operations": [{"op": "mkdir", "path": "new"}]}`, h.file(""))
				return s.Submit(strings.NewReader(text), Origin{Kind: kind})
			}
			first := must(submit(API))
			fill(s, first)
			before := len(must(s.List()))
			if _, err := submit(API); !errors.Is(err, ErrFull) {
				t.Errorf("got %v, want ErrFull", err)
			}
			equal(t, "plans", len(must(s.List())), before)
			must(submit(Host)) // the user is not locked out
			check(s.Reject(first.ID, ""))
			must(submit(API))
		})
	}
}
