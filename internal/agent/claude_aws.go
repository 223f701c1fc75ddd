package agent

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/hint"
)

func awsURLs(formats ...string) func(map[string]string) []string {
	return func(env map[string]string) (urls []string) {
		region := cmp.Or(env["AWS_REGION"], env["AWS_DEFAULT_REGION"], "us-east-1")
		for _, region := range slices.Compact([]string{region, cmp.Or(env["ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION"], region)}) {
			for _, format := range formats {
				urls = append(urls, fmt.Sprintf(format, region))
			}
		}
		return urls
	}
}

// addAWSRegion gives the region of the user's AWS profile a variable, since its
// files stay outside. It is as trusted as the file that it came from.
func (c *claudeConfig) addAWSRegion(b *builder) error {
	env := c.layers.trusted().env()
	if anySet(env, []string{"AWS_REGION", "AWS_DEFAULT_REGION"}) || !slices.ContainsFunc(claudeProvidersOf(env), func(p claudeProvider) bool { return p.aws }) {
		return nil
	}
	profile := cmp.Or(env["AWS_PROFILE"], "default")
	for _, source := range []struct {
		file     string
		sections []string
	}{
		{cmp.Or(env["AWS_SHARED_CREDENTIALS_FILE"], "~/.aws/credentials"), []string{profile}},
		{cmp.Or(env["AWS_CONFIG_FILE"], "~/.aws/config"), []string{"profile " + profile, profile}},
	} {
		file := b.resolve(source.file)
		if rest, ok := strings.CutPrefix(source.file, "~/"); ok {
			file = filepath.Join(b.host.Home, rest)
		}
		text, err := b.read(file)
		if err != nil {
			return hint.With(fmt.Errorf("cannot read the region of your AWS profile: %w", err), "set AWS_REGION")
		}
		if region := awsRegion(string(text), source.sections); region != "" {
			l := &claudeLayer{level: claudeUser, name: file, env: map[string]string{"AWS_DEFAULT_REGION": region}, trusted: !b.tainted(file)}
			c.layers = slices.Insert(c.layers, len(c.layers.between(claudeShell, claudeUser)), l)
			break
		}
	}
	return nil
}

// awsRegion returns the region in one of the named sections of an AWS file.
func awsRegion(text string, sections []string) (region string) {
	inside := false
	for line := range strings.Lines(text) {
		if end := strings.IndexAny(line, "#;"); end >= 0 {
			line = line[:end]
		}
		if name, ok := strings.CutPrefix(strings.TrimSpace(line), "["); ok {
			inside = slices.Contains(sections, strings.Join(strings.Fields(strings.ReplaceAll(strings.TrimSuffix(name, "]"), `"`, "")), " "))
		} else if key, value, _ := strings.Cut(line, "="); inside && strings.TrimSpace(key) == "region" {
			region = strings.TrimSpace(value)
		}
	}
	return region
}
