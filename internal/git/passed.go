package git

import "slices"

// passedKeys are the user's settings that apply in a sandbox too. A star stands
// for any subsection.
var passedKeys = []string{
	"init.defaultbranch", "core.autocrlf", "core.eol",
	"filter.*.clean", "filter.*.smudge", "filter.*.process", "filter.*.required",
}

func passes(key string) bool {
	if section, subsection, name := splitKey(key); subsection != "" {
		key = section + ".*." + name
	}
	return slices.Contains(passedKeys, key)
}
