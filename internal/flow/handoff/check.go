package handoff

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"sbx/internal/flow/policy"
	"sbx/internal/plan"
)

// MaxSteps is the most steps that a plan may have.
const MaxSteps = 50

// Check returns all of the plan's errors, worded so that the planner can fix them.
func (p Plan) Check(rules policy.Rules, sandboxes []string) error {
	if len(p.Steps) == 0 || len(p.Steps) > MaxSteps {
		return fmt.Errorf("the plan has %d steps: give 1 to %d", len(p.Steps), MaxSteps)
	}
	var errs []error
	if strings.TrimSpace(p.Objective) == "" {
		errs = append(errs, errors.New("the plan has no objective"))
	}
	seen := map[string]bool{}
	for _, s := range p.Steps {
		if seen[s.ID] {
			errs = append(errs, fmt.Errorf("step %.64q: another step has this id", s.ID))
		}
		seen[s.ID] = true
		for _, err := range s.check(rules, sandboxes) {
			errs = append(errs, fmt.Errorf("step %.64q: %w", s.ID, err))
		}
	}
	for _, id := range p.ReviewGates {
		if !seen[id] {
			errs = append(errs, fmt.Errorf("review_gates: %.64q is not the id of a step", id))
		}
	}
	return errors.Join(errs...)
}

func (s Step) check(rules policy.Rules, sandboxes []string) (errs []error) {
	refuse := func(when bool, problem string) {
		if when {
			errs = append(errs, errors.New(problem))
		}
	}
	refuse(!validID(s.ID), "an id is 1 to 64 letters, digits, dots, dashes and underscores, and starts with a letter or digit")
	refuse(!slices.Contains(sandboxes, s.Sandbox), fmt.Sprintf("the sandbox %.64q is not one of %q", s.Sandbox, sandboxes))
	refuse(!slices.Contains([]OnFail{"", Stop, Continue, Revise}, s.OnFail), "on_fail is stop, continue or revise")
	switch s.Action {
	case Edit:
		refuse(s.Command != "", "an edit has no command: make that a step of its own")
		refuse(s.Sandbox == "lab", "the lab is for commands, not edits")
		refuse(len(s.Targets) == 0 && strings.TrimSpace(s.Instructions) == "", "an edit needs targets or instructions")
	case Command:
		if err := rules.Check(s.Command); err != nil {
			errs = append(errs, err)
		}
	default:
		refuse(true, "the action is edit or command")
	}
	for _, target := range s.Targets {
		problem := s.checkTarget(target)
		refuse(problem != "", fmt.Sprintf("the target %.200q %s", target, problem))
	}
	return errs
}

func (s Step) checkTarget(target string) string {
	clean := path.Clean(target)
	switch {
	case !filepath.IsLocal(target) || strings.HasPrefix(clean+"/", "~/") || strings.ContainsFunc(target, unicode.IsControl):
		return "is not a relative path inside the workspace"
	case s.Action != Edit:
		return ""
	case plan.InGit(clean) || plan.IsProtected(clean):
		return "is protected, because programs on the host take commands from it"
	case s.Sandbox == "data_room" && !strings.HasPrefix(clean+"/", "outputs/"):
		return "is read-only: write under outputs/"
	}
	return ""
}

// validID reports whether id is safe as a file's name.
func validID(id string) bool {
	for i, r := range id {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) && (i == 0 || !strings.ContainsRune("._-", r)) {
			return false
		}
	}
	return id != "" && len(id) <= 64
}
