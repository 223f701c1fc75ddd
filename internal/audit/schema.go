package audit

import (
	"database/sql"
	_ "embed" // for the schema
	"errors"
	"fmt"

	"sbx/internal/hint"
)

const (
	// applicationID marks a file as ours. It spells "sbx!".
	applicationID = 0x73627821

	// oldestVersion is the schema of the first release.
	oldestVersion = 7
)

//go:embed schema.sql
var schema string

//go:embed upgrade_7.sql
var upgradeFrom7 string

// upgrades[n] takes a log from version oldestVersion+n to the next. After the
// last, its tables are those of schema.sql. Never edit one that has been released.
var upgrades = []string{upgradeFrom7}

// initialise sets up an empty file. It must choose auto_vacuum first of all, or
// the space of deleted rows could never be given back.
func initialise(db *sql.DB) error {
	_, err := db.Exec(fmt.Sprintf(
		`PRAGMA auto_vacuum = incremental; PRAGMA journal_mode = wal; PRAGMA application_id = %d`, applicationID))
	if err != nil {
		return err
	}
	return transact(db, func(tx *sql.Tx) error { return changeSchema(tx, schema, oldestVersion+len(upgrades)) })
}

func changeSchema(tx *sql.Tx, statements string, version int) error {
	_, err := tx.Exec(fmt.Sprintf("%s; PRAGMA user_version = %d", statements, version))
	return err
}

// inspect refuses a file that is not ours to write.
func inspect(db *sql.DB) error {
	var id int
	if err := db.QueryRow(`PRAGMA application_id`).Scan(&id); err != nil {
		return err
	}
	if id != applicationID {
		return hint.With(errors.New("it is another program's database"), moveAway)
	}
	_, err := readVersion(db, oldestVersion+len(upgrades))
	return err
}

const moveAway = "move it away, or set SBX_HOME to another folder"

func readVersion(q querier, newest int) (version int, err error) {
	switch err := q.QueryRow(`PRAGMA user_version`).Scan(&version); {
	case err != nil:
		return 0, err
	case version > newest:
		return 0, hint.With(fmt.Errorf("it has schema version %d, from a newer sbx; this one knows up to %d", version, newest),
			"upgrade sbx, or set SBX_HOME to another folder")
	case version < oldestVersion:
		return 0, hint.With(fmt.Errorf("it has schema version %d, which no release of sbx wrote", version), moveAway)
	}
	return version, nil
}

// upgrade applies all the missing steps, or none.
func upgrade(db *sql.DB, steps []string) error {
	newest := oldestVersion + len(steps)
	if version, err := readVersion(db, newest); err != nil || version == newest {
		return err
	}
	return transact(db, func(tx *sql.Tx) error {
		version, err := readVersion(tx, newest) // another process may have been first
		if err != nil {
			return err
		}
		for ; version < newest; version++ {
			if err := changeSchema(tx, steps[version-oldestVersion], version+1); err != nil {
				return fmt.Errorf("migrating to schema version %d: %w", version+1, err)
			}
		}
		return nil
	})
}
