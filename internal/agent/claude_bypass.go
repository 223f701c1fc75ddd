package agent

import "encoding/json"

// Claude Code asks once before it bypasses permissions in a terminal. It saves the
// answer in settings.json, which inside is read-only so that its guards stay. But it
// counts a start only after a yes, so sbx notes the count, and looks at the next run.

const bypassFile = ".claude/sbx-bypass.json"

// A bypassRecord is the content of bypassFile.
type bypassRecord struct {
	Accepted        bool `json:"accepted"`
	StartsWhenAsked *int `json:"starts_when_asked,omitempty"`
}

// keepBypassAnswer puts an earlier yes into the copy of the user's settings.
func keepBypassAnswer(b *builder, c claudeConfig) {
	if b.host.ReadState == nil || len(c.settings) == 0 { // with no copy, the client saves the answer itself
		return
	}
	var record bypassRecord
	var state struct{ NumStartups int }
	_ = json.Unmarshal(b.host.ReadState(bypassFile), &record) // then it asks again
	mode, chosen := lastFlagValue(b.host.Args, "--permission-mode")
	if !chosen {
		mode, _ = c.layers.setting("permissions", "defaultMode")
	}
	asks := (mode == "bypassPermissions" || hasFlag(b.host.Args, "--dangerously-skip-permissions")) &&
		b.host.Terminal && !hasFlag(b.host.Args, "-p", "--print")

	if !record.Accepted && (asks || record.StartsWhenAsked != nil) {
		_ = json.Unmarshal(b.host.ReadState(".claude.json"), &state)
		record = bypassRecord{Accepted: record.StartsWhenAsked != nil && state.NumStartups > *record.StartsWhenAsked}
		if asks {
			record.StartsWhenAsked = &state.NumStartups
		}
		b.State[bypassFile] = func([]byte) ([]byte, error) { return json.Marshal(record) }
	}
	if record.Accepted {
		c.settings["skipDangerousModePermissionPrompt"] = true
	}
}
