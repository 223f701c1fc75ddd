//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// usage is what a proxy's processes hold.
type usage struct {
	private     float64 // MB, summed
	program     float64 // MB of mapped files, in the process that has most; the others share them
	resident    float64 // MB, summed, so that shared pages count more than once
	descriptors int
}

// usageOf adds up a process and its descendants, but for the client. It reads
// only what is public in /proc, since sbx lets nobody inspect it.
func usageOf(root int) (usage, error) {
	files, err := filepath.Glob("/proc/[0-9]*/status")
	if err != nil {
		return usage{}, err
	}
	all := map[int]status{}
	for _, file := range files {
		if s, err := readStatus(file); err == nil { // or it has just ended
			all[s.number("Pid")] = s
		}
	}
	var u usage
	for pid, s := range all {
		ancestor := pid
		for ancestor != root && ancestor != 0 {
			ancestor = all[ancestor].number("PPid")
		}
		if ancestor != root || s["Name"] == "client" {
			continue
		}
		u.private += s.megabytes("RssAnon") + s.megabytes("RssShmem")
		u.program = max(u.program, s.megabytes("RssFile"))
		u.resident += s.megabytes("VmRSS")
		n, err := descriptors(pid)
		if err != nil {
			return u, err
		}
		u.descriptors += n
	}
	return u, nil
}

func descriptors(pid int) (int, error) {
	dir := fmt.Sprintf("/proc/%d/fd", pid)
	if info, err := os.Stat(dir); err == nil && info.Size() > 0 {
		return int(info.Size()), nil
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return 0, fmt.Errorf("counting descriptors needs Linux 6.2: %w", err)
	}
	return len(entries), nil
}

// status has the first word of each field of /proc/PID/status.
type status map[string]string

func readStatus(file string) (status, error) {
	text, err := os.ReadFile(file)
	s := status{}
	for line := range strings.Lines(string(text)) {
		if words := strings.Fields(line); len(words) > 1 {
			s[strings.TrimSuffix(words[0], ":")] = words[1]
		}
	}
	return s, err
}

func (s status) number(field string) int {
	n, _ := strconv.Atoi(s[field])
	return n
}

func (s status) megabytes(field string) float64 { return float64(s.number(field)) * 1024 / 1e6 }
