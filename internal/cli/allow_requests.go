package cli

import (
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"sbx/allowlists"
)

func requestFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringSliceFlag{Name: "methods", Usage: "only requests with these `METHODS`, such as GET,HEAD"},
		&cli.StringSliceFlag{Name: "paths", Usage: "only requests for these `PATHS`, such as '/user,/repos/me/*'"},
	}
}

func parseRequestFlags(c *cli.Context) (allowlists.Requests, error) {
	items := func(flag string) (all []string) {
		for _, value := range c.StringSlice(flag) {
			all = append(all, strings.Split(value, ",")...)
		}
		return all
	}
	requests, err := allowlists.ParseRequests(items("methods"), items("paths"))
	if err != nil {
		return requests, usagef(c, "%w", err)
	}
	return requests, nil
}

// noticeLimits says where allow rules that were just added to set have limits
// without effect, or take the effect from those of others.
func noticeLimits(c *cli.Context, set *allowlists.Set, added []allowlists.Rule) {
	now, plain := time.Now(), map[allowlists.Pattern]bool{}
	for _, r := range added {
		if r.Requests.IsZero() {
			plain[r.Pattern] = true
		} else if warning := set.Ineffective(r, now); warning != "" {
			notice(c, "%s", warning)
		}
	}
	others := slices.DeleteFunc(set.Rules(), func(r allowlists.Rule) bool { return r.Deny || r.Requests.IsZero() && plain[r.Pattern] })
	before := allowlists.NewSet(others)
	limits := slices.DeleteFunc(others, func(r allowlists.Rule) bool {
		return r.Requests.IsZero() || r.Expired(now) || before.Ineffective(r, now) != ""
	})
	tell := func(wide, limit *allowlists.Rule) {
		if wide != nil && limit != nil && wide.Requests.IsZero() && plain[wide.Pattern] {
			plain[wide.Pattern] = false // once is enough
			notice(c, "%s now allows every request, which lifts the limits of %q (%s); `sbx allow undo` takes that back",
				wide.Pattern, limit.Scope(), limit.Origin)
		}
	}
	// Either rule may have the wider pattern.
	wide, limited := allowlists.NewSet(added), allowlists.NewSet(limits)
	for i := range limits {
		tell(wide.Coverage(limits[i].Pattern, now).Rule, &limits[i])
	}
	for i := range added {
		tell(&added[i], limited.Coverage(added[i].Pattern, now).Rule)
	}
}
