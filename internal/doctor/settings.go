package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"sbx/allowlists"
	"sbx/internal/config"
	"sbx/internal/config/parentproxy"
	"sbx/internal/notify"
)

// checkSettings checks the user's own files, and returns the default profile,
// by which `sbx run` is judged.
func checkSettings(scratch string) ([]Check, config.Profile) {
	const name = "config"
	paths, err := config.Locate()
	if err != nil {
		return []Check{problem(name, Failed, err)}, config.Profile{}
	}
	var profile config.Profile
	settings, err := config.Load(paths.File())
	if err == nil {
		profile, err = settings.Profile("")
	}
	file, parent := pass(name, paths.File()), skip("parent proxy", "config.toml is broken")
	if err != nil {
		file = problem(name, Failed, err)
		file.Fix = cmp.Or(file.Fix, "Correct "+paths.File()+", or move it away.")
	} else {
		parent = checkParent(settings, profile)
		if _, err := os.Lstat(paths.File()); err != nil {
			file.Detail = "the defaults, since there is no " + paths.File()
		} else if err := notify.CheckCommand(paths, settings); err != nil {
			file = problem(name, Warning, fmt.Errorf("[notify]: %w", err))
		}
	}
	return slices.Concat([]Check{file}, checkLists(paths, profile), []Check{parent, checkLog(paths.Log(), scratch)}), profile
}

// checkLists gives a line to the lists in force, and one to each other fault.
func checkLists(paths config.Paths, profile config.Profile) []Check {
	const name = "lists"
	var checks []Check
	add := func(c Check) { // a list that includes a broken one has the same fault
		if !slices.ContainsFunc(checks, func(old Check) bool { return old.Detail == c.Detail }) {
			c.Fix = cmp.Or(c.Fix, "Edit the list in "+paths.Lists()+".")
			checks = append(checks, c)
		}
	}
	load := func(source allowlists.Source, needed bool) *allowlists.Set {
		set, err := allowlists.Load(source)
		if err != nil {
			add(problem(name, failedIf(needed), err))
			return nil
		}
		for _, notice := range set.Notices() {
			add(Check{Name: name, State: Warning, Detail: notice})
		}
		return set
	}
	if set := load(profile.Source(paths), profile.Mode != config.Off); set != nil {
		detail := "no rule is in force, so all but an agent's own hosts are denied"
		if n := len(set.Rules()); n > 0 {
			detail = fmt.Sprintf("rules in force: %d, from %s", n, cmp.Or(strings.Join(set.Lists(), ", "), "the profile"))
		}
		checks = slices.Insert(checks, 0, pass(name, detail))
	}
	entries, err := os.ReadDir(paths.Lists())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		add(Check{name, Warning, err.Error(), "Make it a folder that you can read."})
	}
	for _, entry := range entries {
		if list, ok := strings.CutSuffix(entry.Name(), ".toml"); ok && !strings.HasPrefix(entry.Name(), ".") {
			load(allowlists.Source{Dir: paths.Lists(), Lists: []string{list}}, false)
		}
	}
	return checks
}

// checkParent reads the settings only. Trying them would send traffic.
func checkParent(settings *config.Config, profile config.Profile) Check {
	const name = "parent proxy"
	parents, err := parentproxy.Find(settings.Parent, os.Getenv)
	if err != nil {
		return problem(name, failedIf(profile.Mode != config.Off), err)
	}
	parentOf := parents.Router()
	var routes []string
	for _, port := range []uint16{443, 80} {
		target, err := allowlists.ParseTarget(probeHost, port)
		if err != nil || parentOf == nil {
			continue
		}
		if parent := parentOf(target); parent != nil {
			route := fmt.Sprintf("port %d through %s://%s", port, parent.Scheme, parent.Host)
			if parent.User != nil {
				route += " with credentials"
			}
			routes = append(routes, route)
		}
	}
	if routes == nil {
		return pass(name, "none; allowed hosts are dialled directly")
	}
	return pass(name, strings.Join(routes, ", ")+" (not contacted)")
}
