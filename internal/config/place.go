package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"sbx/internal/hint"
	"sbx/internal/tomlfile"
)

// A PlaceKind is a way to run a sandbox other than in this machine's namespaces.
type PlaceKind string

// The kinds. All but Shell are the start of a value of --on.
const (
	Podman     PlaceKind = "podman"
	Docker     PlaceKind = "docker"
	GVisor     PlaceKind = "gvisor"
	SSH        PlaceKind = "ssh"
	Kubernetes PlaceKind = "k8s"
	E2B        PlaceKind = "e2b"
	Shell      PlaceKind = "command"
)

// A Place is where a sandbox runs. The zero Place is this machine's namespaces.
type Place struct {
	Name    string // as --on has it
	Kind    PlaceKind
	Target  string   // the image, host or template
	Command []string // of a Shell
	Cluster Cluster
}

// A Cluster has the settings of a place on Kubernetes.
type Cluster struct {
	Context, Namespace, RuntimeClass string
	Requests, Limits, NodeSelector   map[string]string
	PullSecrets                      []string
	Claims                           []Claim
}

// A Claim is a persistent volume claim to mount.
type Claim struct {
	Name, Path string
	Writable   bool
}

// HasOwnSystem reports whether the place has other programs than the host.
func (p Place) HasOwnSystem() bool { return p.Kind != "" && p.Kind != GVisor }

// local is the value of --on that overrules a profile's.
const local = "local"

const placeForms = "write podman:IMAGE, docker:IMAGE, gvisor, ssh:HOST, k8s:IMAGE, e2b:TEMPLATE, local, or the NAME of a [place.NAME] in config.toml"

// Place returns the one that a value of --on names.
func (c *Config) Place(name string) (Place, error) {
	if p, ok := c.places[name]; ok || name == "" || name == local {
		return p, nil
	}
	p, err := parsePlace(name)
	if hint.Of(err) == placeForms && len(c.places) > 0 {
		err = hint.With(err, placeForms+": "+strings.Join(slices.Sorted(maps.Keys(c.places)), ", "))
	}
	return p, err
}

func parsePlace(text string) (Place, error) {
	kind, target, _ := strings.Cut(text, ":")
	p := Place{Name: text, Kind: PlaceKind(kind), Target: target}
	what, known := map[PlaceKind]string{Podman: "image", Docker: "image", Kubernetes: "image", SSH: "host", E2B: "template"}[p.Kind]
	switch {
	case text == string(GVisor):
	case text == local:
		return Place{}, hint.With(errors.New("a place of yours cannot be this machine"), "use --on local")
	case p.Kind == SSH && (strings.HasPrefix(target, "//") || strings.Count(target, ":") == 1):
		return Place{}, hint.With(fmt.Errorf("%q is no host", target), "write ssh:HOST or ssh:USER@HOST, and give a port in ~/.ssh/config")
	case !known:
		return Place{}, hint.With(fmt.Errorf("there is no place %q", text), placeForms)
	case target == "":
		return Place{}, hint.With(fmt.Errorf("%q names no %s", text, what), fmt.Sprintf("write %s:%s", kind, strings.ToUpper(what)))
	case target[0] == '-' || strings.ContainsFunc(target, func(r rune) bool { return r <= ' ' }):
		return Place{}, hint.With(fmt.Errorf("%q is no %s", target, what), "for options of your own, write a [place.NAME] with a command")
	}
	return p, nil
}

func (c *Config) readPlaces(doc *document, section tomlfile.Item) error {
	tables, err := doc.table(section, "[place.NAME]")
	if err != nil {
		return err
	}
	c.places = map[string]Place{}
	for _, table := range tables {
		p := Place{Name: table.Key}
		table.Key = "place." + p.Name // for the header in hints
		if err := doc.readSettings(table, p.settings()); err != nil {
			return err
		}
		if err := p.complete(); err != nil {
			return doc.errorAt(table, err)
		}
		c.places[p.Name] = p
	}
	return nil
}

func (p *Place) settings() []setting {
	c := &p.Cluster
	return []setting{
		{"command", Many, appendText(&p.Command)},
		{"on", One, func(value string) error {
			base, err := parsePlace(value)
			p.Kind, p.Target = base.Kind, base.Target
			return err
		}},
		{"context", One, assign(&c.Context, parseText)},
		{"namespace", One, assign(&c.Namespace, parseText)},
		{"runtime-class", One, assign(&c.RuntimeClass, parseText)},
		{"request", Many, addPair(&c.Requests, "cpu=2")},
		{"limit", Many, addPair(&c.Limits, "nvidia.com/gpu=1")},
		{"node-selector", Many, addPair(&c.NodeSelector, "pool=agents")},
		{"pull-secret", Many, appendUnique(&c.PullSecrets, parseText)},
		{"claim", Many, appendUnique(&c.Claims, parseClaim)},
	}
}

// complete checks the keys of a table together.
func (p *Place) complete() error {
	switch {
	case p.Name == local || p.Name == string(GVisor) || strings.Contains(p.Name, ":"):
		return hint.With(fmt.Errorf("%q cannot name a place of yours", p.Name), "choose a name without a colon, other than local and gvisor")
	case (p.Command == nil) == (p.Kind == ""):
		return hint.With(fmt.Errorf("the place %s needs exactly one of `command` and `on`", p.Name), `write command = ["limactl", "shell", "default", "sh"], or on = "k8s:IMAGE"`)
	case p.Kind != Kubernetes && !reflect.ValueOf(p.Cluster).IsZero():
		return hint.With(fmt.Errorf("the place %s has keys that only Kubernetes takes", p.Name), `remove them, or write on = "k8s:IMAGE"`)
	case len(p.Command) == 1 && strings.Contains(p.Command[0], " ") && !isFullPath(p.Command[0]):
		return hint.With(fmt.Errorf("the command of the place %s is one word", p.Name), `write each word by itself, as in ["limactl", "shell", "default", "sh"]`)
	}
	p.Kind = cmp.Or(p.Kind, Shell)
	return nil
}

func addPair(field *map[string]string, example string) func(string) error {
	return func(text string) error {
		key, value, _ := strings.Cut(text, "=")
		if key, value = strings.TrimSpace(key), strings.TrimSpace(value); key == "" || value == "" {
			return hint.With(fmt.Errorf("%q is not KEY=VALUE", text), fmt.Sprintf("write it as in %q", example))
		}
		if *field == nil {
			*field = map[string]string{}
		}
		(*field)[key] = value
		return nil
	}
}

func parseClaim(text string) (Claim, error) {
	rest, writable := strings.CutSuffix(strings.TrimSuffix(text, ":ro"), ":rw")
	name, at, _ := strings.Cut(rest, ":")
	if name == "" || !path.IsAbs(at) || strings.Contains(at, ":") {
		return Claim{}, hint.With(fmt.Errorf("%q is not CLAIM:/PATH", text), `write it as in "models:/models", with ":rw" after it for one that may be changed`)
	}
	return Claim{name, path.Clean(at), writable}, nil
}
