package agent

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/hint"
)

const (
	codexReadOnly   = "read-only"
	codexFullAccess = "danger-full-access"

	nestedAdvice = "--nested lets Codex start its own sandbox, and weakens sbx's"
)

// replaceCodexSandbox returns arguments that switch off Codex's own sandbox. It
// needs a user namespace, so every shell command would fail. Where the user chose
// read-only, sbx keeps to that in its place.
func replaceCodexSandbox(b *builder, config *codexConfig) ([]string, error) {
	args := config.args
	if b.offline || b.host.Nested {
		return args, nil
	}
	if file := config.requiresSandbox(); file != "" {
		return nil, hint.With(fmt.Errorf("%s requires Codex's own sandbox, which cannot start inside", file), nestedAdvice)
	}
	if hasFlag(args, "--dangerously-bypass-approvals-and-sandbox", "--yolo") {
		return args, nil
	}
	switch mode := config.sandboxMode(b); {
	case codexMayWrite(mode):
	case mode == codexReadOnly || mode == ":"+codexReadOnly:
		b.ReadOnly = true
		b.differencef("Codex is set to read-only, so the project is mounted read-only")
		file, _ := lastFlagValue(args, "--output-last-message", "-o")
		if rel, _ := filepath.Rel(b.host.Project, b.resolve(file)); file != "" && filepath.IsLocal(rel) {
			return nil, hint.With(errors.New("codex could not write its last message into a read-only project"),
				"redirect stdout, which gets the same text, in place of -o")
		}
	default:
		return nil, hint.With(fmt.Errorf("sbx cannot apply Codex's sandbox mode or permissions %q", mode),
			"give codex --sandbox workspace-write or read-only, and sbx the limits as --read and --hide; or "+nestedAdvice)
	}
	return withoutCodexSandbox(args), nil
}

// codexMayWrite reports whether a mode or permission profile leaves the project writable.
func codexMayWrite(mode string) bool {
	return slices.Contains([]string{"", "workspace-write", ":workspace", codexFullAccess, ":" + codexFullAccess}, mode)
}

// requiresSandbox returns the administrator's file that rules out full access, if any.
func (c *codexConfig) requiresSandbox() string {
	required := c.files[codexRequirements]
	modes, profiles := required.texts("allowed_sandbox_modes"), required.at("allowed_permission_profiles")
	switch {
	case len(modes) > 0 && !slices.Contains(modes, codexFullAccess),
		profiles != nil && !isTrue(profiles.text(":"+codexFullAccess)),
		required.at("permissions", "filesystem") != nil:
		return codexRequirements
	case cmp.Or(c.files[codexManaged].text("sandbox_mode"), codexFullAccess) != codexFullAccess:
		return codexManaged
	}
	return ""
}

// sandboxMode returns the mode or the permission profile that was chosen, or "".
func (c *codexConfig) sandboxMode(b *builder) string {
	modeOf := func(config document) string {
		if config.text("sandbox_mode") == codexReadOnly {
			return codexReadOnly
		}
		return cmp.Or(config.text("default_permissions"), config.text("sandbox_mode"))
	}
	flag, _ := lastFlagValue(c.args, "--sandbox", "-s")
	if hasFlag(c.args, "--full-auto", "--approve-for-me") {
		flag = cmp.Or(flag, "workspace-write")
	}
	if mode := cmp.Or(flag, modeOf(c.overrides)); mode != "" {
		return mode
	}
	// A project's file may take access away, but adds none.
	project, _ := b.load(b.resolve(codexUserConfig), parseTOML)
	if mode := modeOf(project); !codexMayWrite(mode) {
		return mode
	}
	return modeOf(c.merged)
}

// withoutCodexSandbox uses the flag, since that overrides every file and a resumed
// session's own mode. In front of a subcommand, it holds for all of them.
func withoutCodexSandbox(args []string) []string {
	kept, options := []string{"--sandbox", codexFullAccess}, flags(args)
	for i := 0; i < len(options); i++ {
		switch arg := options[i]; {
		case arg == "--sandbox" || arg == "-s":
			i++
		case arg == "--approve-for-me": // it cannot stand beside --sandbox
			kept = append(kept, "-c", "approvals_reviewer=auto_review", "-c", "approval_policy=on-request")
		case arg != "--full-auto" && !strings.HasPrefix(arg, "--sandbox="):
			kept = append(kept, arg)
		}
	}
	return append(kept, args[len(options):]...)
}
