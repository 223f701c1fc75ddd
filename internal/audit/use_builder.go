package audit

import (
	"database/sql"
	"encoding/json"
	"errors"
	"net/netip"
	"time"

	"sbx/allowlists"
)

// A useBuilder turns totals into uses. It looks up each run and rule once.
type useBuilder struct {
	tx      *sql.Tx
	runs    map[int64]RunID
	rules   map[int64]namedRule
	targets map[rawTarget]allowlists.Target
}

type namedRule struct {
	pattern  string
	requests allowlists.Requests
	origin   allowlists.Origin
}

// parseRequests reads the methods and paths of a row of rules.
func parseRequests(methodsJSON, pathsJSON string) (allowlists.Requests, error) {
	if methodsJSON == "[]" && pathsJSON == "[]" {
		return allowlists.Requests{}, nil
	}
	var methods, paths []string
	if err := errors.Join(json.Unmarshal([]byte(methodsJSON), &methods), json.Unmarshal([]byte(pathsJSON), &paths)); err != nil {
		return allowlists.Requests{}, err
	}
	return allowlists.ParseRequests(methods, paths)
}

type rawTarget struct {
	host string
	port uint16
}

func newUseBuilder(tx *sql.Tx) *useBuilder {
	return &useBuilder{tx, map[int64]RunID{}, map[int64]namedRule{}, map[rawTarget]allowlists.Target{}}
}

func (b *useBuilder) use(t total) (Use, error) {
	run, runErr := cached(b.runs, t.run, b.run)
	rule, ruleErr := cached(b.rules, t.rule, b.rule)
	target, targetErr := cached(b.targets, rawTarget{t.host, t.port}, rawTarget.parse)
	use := Use{
		Target: target, Run: run, Shared: t.shared, Day: time.UnixMilli(t.day * dayMillis).UTC(),
		Verdict: t.verdict, Reason: t.reason, Rule: rule.pattern, Requests: rule.requests, Origin: rule.origin,
		Count: t.count, Opaque: t.opaque, Wrappers: t.wrappers,
		First: time.UnixMilli(t.first), Last: time.UnixMilli(t.last), BytesUp: t.bytesUp, BytesDown: t.bytesDown,
	}
	if t.address != "" {
		use.Guarded, _ = netip.ParseAddr(t.address) // it was written from one
	}
	return use, errors.Join(runErr, ruleErr, targetErr)
}

// run looks up the next runs too, since totals come in their order.
func (b *useBuilder) run(row int64) (RunID, error) {
	err := each(b.tx, func(rows *sql.Rows) error {
		var next int64
		var id string
		err := rows.Scan(&next, &id)
		b.runs[next] = RunID(id)
		return err
	}, `SELECT id, public_id FROM runs WHERE id >= ? ORDER BY id LIMIT 64`, row)
	if err == nil && b.runs[row] == "" {
		err = sql.ErrNoRows
	}
	return b.runs[row], err
}

func (b *useBuilder) rule(row int64) (r namedRule, err error) {
	if row == 0 {
		return r, nil
	}
	var methods, paths string
	err = b.tx.QueryRow(`SELECT pattern, methods, paths, list, file, line FROM rules WHERE id = ?`, row).
		Scan(&r.pattern, &methods, &paths, &r.origin.List, &r.origin.File, &r.origin.Line)
	if err == nil {
		r.requests, err = parseRequests(methods, paths)
	}
	return r, err
}

func (t rawTarget) parse() (allowlists.Target, error) {
	if t.host == "" {
		return allowlists.Target{}, nil
	}
	return parseTarget(t.host, t.port)
}

// cached is find with a cache, which starts afresh before it gets large.
func cached[K comparable, V any](cache map[K]V, key K, find func(K) (V, error)) (V, error) {
	if value, ok := cache[key]; ok {
		return value, nil
	}
	if len(cache) >= 1<<14 {
		clear(cache)
	}
	value, err := find(key)
	if err == nil {
		cache[key] = value
	}
	return value, err
}
