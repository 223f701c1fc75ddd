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
		"in number": func(d *Store, r Record) {
			for range maxAPIPlans - 1 {
				r.ID = ID(statefile.NewID(idLength))
				check(os.Mkdir(string(d.folder(r.ID)), 0o700))
				check(d.folder(r.ID).writeRecord(r))
			}
		},
		"in size": func(d *Store, r Record) { check(os.Truncate(d.folder(r.ID).base(), maxAPIBytes)) },
	} {
		t.Run(name, func(t *testing.T) {
			h := newHome(t, "[plan]\nroots = [\"~/project\"]\n")
			d := h.desk(t)
			submit := func(kind OriginKind) (Record, error) {
				text := fmt.Sprintf(`{"root": %q, "operations": [{"op": "mkdir", "path": "new"}]}`, h.file(""))
				return d.Submit(strings.NewReader(text), Origin{Kind: kind})
			}
			first := must(submit(API))
			fill(d, first)
			before := len(must(d.List()))
			if _, err := submit(API); !errors.Is(err, ErrFull) {
				t.Errorf("got %v, want ErrFull", err)
			}
			equal(t, "plans", len(must(d.List())), before)
			must(submit(Host)) // the user is not locked out
			check(d.Reject(first.ID, ""))
			must(submit(API))
		})
	}
}
