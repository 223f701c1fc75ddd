package audit

import (
	"bytes"
	"cmp"
	"compress/zlib"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"time"

	"sbx/internal/hint"
)

// A ListChange is one edit of an allowlist.
type ListChange struct {
	ID                 int64     // RecordListChange picks it
	Time               time.Time // now, if zero
	List, Command, Why string
	Before, After      []byte // the whole file; nil if there was none
	Undoes             int64  // the ID of the change that this one takes back, or 0
	PartOf             int64  // the ID of the first change of the same action, or 0 for that one
}

// Action is the same for the changes that were made together.
func (c ListChange) Action() int64 { return cmp.Or(c.PartOf, c.ID) }

// RecordListChange adds c to the history, and returns its ID. No ID is used twice.
func (db *DB) RecordListChange(c ListChange) (id int64, err error) {
	if c.Time.IsZero() {
		c.Time = time.Now()
	}
	before, after := compress(c.Before), compress(c.After)
	err = db.write(func(tx *sql.Tx) error {
		return tx.QueryRow(`INSERT INTO list_changes (time, list, command, why, undoes, part_of, old_file, new_file)
			VALUES (?, ?, ?, ?, ?, ?, ?, ?) RETURNING id`, c.Time.UnixMilli(), c.List, c.Command, c.Why, c.Undoes, c.PartOf, before, after).Scan(&id)
	})
	return id, err
}

// DropListChange removes a change that was recorded but could not be made.
func (db *DB) DropListChange(id int64) error {
	return db.exec(`DELETE FROM list_changes WHERE id = ?`, id)
}

const selectChanges = `SELECT id, time, list, command, why, undoes, part_of, `

// ListChanges returns the history, oldest first, without Before and After.
func (db *DB) ListChanges() ([]ListChange, error) {
	return collect(db.sql, scanChange, selectChanges+`NULL, NULL FROM list_changes ORDER BY id`)
}

// ListChange returns one change in full.
func (db *DB) ListChange(id int64) (ListChange, error) {
	found, err := collect(db.sql, scanChange, selectChanges+`old_file, new_file FROM list_changes WHERE id = ?`, id)
	if err != nil {
		return ListChange{}, err
	}
	if len(found) == 0 {
		return ListChange{}, hint.With(fmt.Errorf("there is no change %d", id), "`sbx allow history` lists them")
	}
	return found[0], nil
}

func scanChange(rows *sql.Rows) (c ListChange, err error) {
	var when int64
	if err := rows.Scan(&c.ID, &when, &c.List, &c.Command, &c.Why, &c.Undoes, &c.PartOf, &c.Before, &c.After); err != nil {
		return c, err
	}
	before, beforeErr := expand(c.Before)
	after, afterErr := expand(c.After)
	c.Time, c.Before, c.After = time.UnixMilli(when), before, after
	return c, errors.Join(beforeErr, afterErr)
}

// compress shrinks a file, since the history is kept for good. Nil stays nil.
func compress(file []byte) []byte {
	if file == nil {
		return nil
	}
	var packed bytes.Buffer
	w := zlib.NewWriter(&packed)
	_, _ = w.Write(file) // a Buffer takes everything
	w.Close()
	return packed.Bytes()
}

func expand(packed []byte) ([]byte, error) {
	if packed == nil {
		return nil, nil
	}
	r, err := zlib.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}
