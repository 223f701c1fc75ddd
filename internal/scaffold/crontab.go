package scaffold

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"sbx/internal/hint"
)

// CheckSchedule accepts the schedules that every common cron takes. robfig/cron
// reads another dialect: it refuses weekday 7 and @reboot, and accepts
// forms such as "?" and @every, which a crontab does not.
func CheckSchedule(spec string) error {
	words := strings.Fields(strings.ToLower(spec))
	if slices.Contains([]string{"@hourly", "@daily", "@midnight", "@weekly", "@monthly", "@yearly", "@annually", "@reboot"}, strings.TrimSpace(spec)) {
		return nil
	}
	fields := []cronField{
		{"minute", 0, 59, ""},
		{"hour", 0, 23, ""},
		{"day", 1, 31, ""},
		{"month", 1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"},
		{"weekday", 0, 7, "sun mon tue wed thu fri sat"},
	}
	const advice = "give minute, hour, day, month and weekday in quotes, as in --schedule '30 2 * * 1-5', or a word such as @daily"
	if len(words) != len(fields) {
		return hint.With(fmt.Errorf("%q is not a schedule of five fields", spec), advice)
	}
	for i, f := range fields {
		for item := range strings.SplitSeq(words[i], ",") {
			if !f.accepts(item) {
				return hint.With(fmt.Errorf("%q is not a %s from %d to %d, nor a range of them", item, f.name, f.low, f.high), advice)
			}
		}
	}
	return nil
}

type cronField struct {
	name      string
	low, high int
	names     string // of the values from low on
}

func (f cronField) accepts(item string) bool {
	span, step, stepped := strings.Cut(item, "/")
	if n, err := strconv.ParseUint(step, 10, 8); stepped && (err != nil || n == 0) {
		return false
	}
	first, last, isRange := strings.Cut(span, "-")
	if isRange {
		return 0 <= f.value(first) && f.value(first) <= f.value(last)
	}
	return span == "*" || !stepped && f.value(span) >= 0
}

// value returns -1 for a word that is not one.
func (f cronField) value(word string) int {
	if i := slices.Index(strings.Fields(f.names), word); i >= 0 {
		return f.low + i
	}
	if n, err := strconv.ParseUint(word, 10, 8); err == nil && f.low <= int(n) && int(n) <= f.high {
		return int(n)
	}
	return -1
}

// cronWord quotes s for cron, and for the /bin/sh that cron hands it to.
//
// To cron a bare % ends the command. Its backslash stands outside the quotes,
// so that the line means the same when it is pasted into a shell. Some crons
// halve a double backslash, so the quotes are reopened after each one.
func cronWord(s string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789@+=:,./_-"
	if s != "" && strings.Trim(s, plain) == "" {
		return s
	}
	return "'" + strings.NewReplacer(`'`, `'\''`, `%`, `'\%'`, `\`, `\''`).Replace(s) + "'"
}
