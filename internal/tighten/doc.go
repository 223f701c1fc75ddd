// Package tighten proposes changes to an allowlist from the log. [Propose] takes
// away what no run needed, and [ProposeAdditions] adds what runs in learn mode did.
//
// Both read the log and then call a pure function, [Tighten] or [Learn]. The
// results are plain data with the evidence for each line. Their Apply methods check
// them again against the list as it is by then.
//
// Tighten turns each request that passed into needs (need.go), cuts each allow rule
// down to the needs that rely on it (draft.go, narrow.go), and verifies the result
// by independent means (check.go).
package tighten
