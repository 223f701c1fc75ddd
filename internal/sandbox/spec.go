package sandbox

import (
	"slices"
	"time"

	"sbx/internal/config"
	"sbx/internal/fstree"
	"sbx/launcher"
)

// A Spec is all that a back end needs to know of a sandbox. It is plain data
// with no secret in it, so it can be compared, stored and sent.
type Spec struct {
	Args []string
	Env  []string
	Dir  string

	Mounts      []launcher.Mount
	MountPoints []MountPoint // to be made first
	KeepsHome   bool         // other runs use its private home too

	Network   bool
	HostPorts []uint16
	Publish   []config.Publication

	Nested  bool
	Limits  launcher.Limits
	Timeout time.Duration

	Elsewhere *Elsewhere `json:",omitempty"` // nil if the place has the host's programs

	Differences []string `json:",omitempty"` // from outside; see [Setup.ReportNew]
}

// Prepared is what the host has made ready for a run.
type Prepared struct {
	Layout    Layout   // the workspace's; unused unless the project is replaced
	InPlace   InPlace  // unused if it is replaced
	Protected []string // the protected paths that exist
	CA        []byte   // the gateway's certificate as PEM; nil without a network
	Registry  string   // for the agent's list of its processes; if it is empty, that is in memory
}

// A specBuilder adds to a copy of a Setup.
type specBuilder struct {
	Setup
	gitFiles    gitFiles
	mountPoints []MountPoint
	elsewhere   *Elsewhere
	program     string // to start, if it is not the command's own
}

// newSpecBuilder adds the user's tools and settings, which need no workspace.
func (s *Setup) newSpecBuilder() (*specBuilder, error) {
	b := &specBuilder{Setup: *s}
	b.differences = slices.Concat(s.differences, s.agentSetup.Differences)
	b.mountPlan, b.env = s.clone(), s.env.clone()
	b.addHostPrograms()
	defer b.dropLinksAboveMounts(len(b.mounts))
	if !b.isElsewhere() {
		b.addProjectPython()
	}
	if err := b.addAgentFiles(); err != nil {
		return nil, err
	}
	if err := b.addGitConfig(); err != nil {
		return nil, err
	}
	b.addVariableReferences()
	b.addToolSettings()
	return b, nil
}

// CheckSettings returns the differences that Spec would, or its error about the user's settings.
func (s *Setup) CheckSettings() (differences []string, err error) {
	b, err := s.newSpecBuilder()
	if err != nil {
		return nil, err
	}
	return b.differences, nil
}

// Spec adds what sbx itself shows to what the profile grants. It changes
// neither the host nor s.
func (s *Setup) Spec(p Prepared) (Spec, error) {
	b, err := s.newSpecBuilder()
	if err != nil {
		return Spec{}, err
	}
	for _, path := range p.Protected {
		b.add(launcher.Mount{Kind: launcher.Protected, Path: path})
	}
	if err := b.hideOriginDirs(); err != nil {
		return Spec{}, err
	}
	if p.CA != nil && b.isElsewhere() {
		b.trustCAElsewhere(p.CA)
	} else if p.CA != nil {
		b.trustCA(p.CA)
	}
	if err := b.addWorkspace(p.Layout); err != nil {
		return Spec{}, err
	}
	if err := b.addInPlace(p.InPlace); err != nil {
		return Spec{}, err
	}
	// These two work on the finished mounts.
	if err := b.hideFromGit(); err != nil {
		return Spec{}, err
	}
	if b.agentSetup.ReadOnly {
		b.makeReadOnly()
	}
	b.addCaches()
	b.addRegistry(p.Registry)
	b.addStarter()
	b.addOwnProgramToPath()
	return b.spec(), nil
}

func (b *specBuilder) spec() Spec {
	p := b.request.Profile
	spec := Spec{
		Args: b.Command, Dir: b.project, Mounts: b.mounts, MountPoints: b.mountPoints, KeepsHome: b.origin == nil, Differences: b.differences,
		Elsewhere: b.elsewhere,
		Network:   p.Mode != config.Off, HostPorts: p.HostPorts, Publish: p.Publish,
		Nested: p.Nested, Limits: launcher.Limits{Memory: p.Memory, Processes: p.Processes, CPUs: p.CPUs}, Timeout: p.Timeout,
	}
	if b.agentSetup.Args != nil && !b.wrapped {
		spec.Args = append([]string{b.Command[0]}, b.agentSetup.Args...)
	}
	if b.program != "" {
		spec.Args = append([]string{b.program}, spec.Args[1:]...)
	}
	spec.Env = b.env.list(spec.Network)
	return spec
}

// makeReadOnly is for an agent that was told to change nothing. It applies to the
// project or its workspace, and its git directory. What --write names stays writable.
func (b *specBuilder) makeReadOnly() {
	var named []string
	for _, path := range b.request.Profile.Write {
		if r, err := fstree.Resolve(b.absolute(path)); err == nil && r.Path != b.project {
			named = append(named, r.Path)
		}
	}
	for i, m := range b.mounts {
		if (m.Kind == launcher.Writable || m.Kind == launcher.Overlay) && !slices.Contains(named, m.Path) {
			b.mounts[i] = launcher.Mount{Kind: launcher.ReadOnly, Path: m.Path, Source: m.Source}
		}
	}
}
