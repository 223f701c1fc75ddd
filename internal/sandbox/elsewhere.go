package sandbox

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"sbx/internal/agent"
	"sbx/internal/agent/headless"
	"sbx/internal/agent/transcript"
	"sbx/internal/config"
	"sbx/internal/fstree"
	"sbx/internal/toolconfig"
	"sbx/launcher"
)

// This file has what differs for a place with programs of its own, such as an image. The
// host's tools stay out of it, and so do the variables that name them.

const (
	// PlacePath is the entry of PATH that the guest replaces with the place's own.
	PlacePath = launcher.ReservedDir + "/path"
	// BroughtDir has the host's agent program, which comes after the place's own on PATH.
	BroughtDir = launcher.ReservedDir + "/brought"
	// HostCAs shows the host's bundle. It is large, and as a file it travels only once.
	HostCAs = launcher.ReservedDir + "/host.pem"
)

// Elsewhere is the part of a Spec that only such a place needs.
type Elsewhere struct {
	Agent string   // the name of the program in BroughtDir, if there is one
	Needs []string // programs without which a guard of the agent's would let everything pass
	// Seeds are the files of the private home that the host has written for this run.
	Seeds []string
	// Mirrored has patterns of the files that the host reads during the run, by the mount that they are in.
	Mirrored map[string][]string
	// Bundles are the Content mounts that still lack the host's CAs. See [Spec.WithCAs].
	Bundles []string
	// Unwanted are the Writable mounts whose changes need not come back.
	Unwanted []string
}

func (a *Access) isElsewhere() bool { return a.request.Profile.Place.HasOwnSystem() }

// dropHostPrograms takes out of the host's safe variables those that name a program or its files.
func dropHostPrograms(variables map[string]string) {
	for _, name := range slices.Concat([]string{"SHELL", "EDITOR", "VISUAL", "PAGER"}, toolconfig.RootVariables()) {
		delete(variables, name)
	}
}

// addHostPrograms shows the user's tools, or else only what the command itself is.
func (b *specBuilder) addHostPrograms() {
	program := b.agentProgram()
	if !b.isElsewhere() {
		b.addTools(b.hostEnv, b.env.trusted, b.Command[0])
		if b.wrapped && program != "" {
			newToolFinder(&b.mountPlan).addProgram(program, true)
		}
		return
	}
	b.elsewhere = &Elsewhere{Seeds: slices.Sorted(maps.Keys(b.agentSetup.State)), Mirrored: map[string][]string{}}
	b.env.base["PATH"], b.env.base["HOME"] = PlacePath, b.home
	if b.agent == nil || b.wrapped {
		if command := b.Command[0]; strings.Contains(command, "/") && !launcher.InSystem(b.absolute(command)) {
			newToolFinder(&b.mountPlan).addProgram(b.absolute(command), false)
		}
	}
	if b.agent != nil {
		b.elsewhere.Mirrored[b.home] = append(slices.Clone(b.elsewhere.Seeds), transcript.Pattern(headless.Agent(b.agent.Name)))
		b.bringAgent(program)
	}
}

// bringAgent shows a program that is one file, or else the npm packages of its makers.
func (b *specBuilder) bringAgent(program string) {
	if !b.wrapped {
		b.program = b.agent.Name // and not a path of the host
	}
	r, err := b.history.Resolve(program)
	if err != nil || program == "" || runtime.GOOS != "linux" || !b.safeToShow(r.Path) || b.isWritable(r.Path) {
		return
	}
	at := filepath.Join(BroughtDir, "bin", b.agent.Name)
	if before, inPackage, found := strings.Cut(r.Path, "/node_modules/"); found && !isBinary(r.Path) {
		makers, _, _ := strings.Cut(inPackage, "/")
		b.add(launcher.Mount{Kind: launcher.ReadOnly, Path: BroughtDir + "/node_modules/" + makers, Source: before + "/node_modules/" + makers})
		b.add(launcher.Mount{Kind: launcher.Link, Path: at, Source: "../node_modules/" + inPackage})
	} else {
		b.add(launcher.Mount{Kind: launcher.ReadOnly, Path: at, Source: r.Path})
	}
	b.elsewhere.Agent = b.agent.Name
	b.env.given["PATH"] = b.env.value("PATH") + ":" + filepath.Dir(at)
}

// noteNeeds lists the system's programs that a guard starts, directly or as a script's interpreter.
func (b *specBuilder) noteNeeds(c agent.Command) {
	if b.elsewhere == nil || !c.Guard {
		return
	}
	for _, words := range c.Words {
		name, _ := b.expand(words[0], c.Env)
		program := findProgram(b.absolute, name, b.hostEnv["PATH"])
		needed := []string{name}
		if program == "" || slices.Contains(shellBuiltins, name) {
			continue
		} else if strings.Contains(name, "/") && !fstree.WithinAny(program, systemDirs) { // which comes along
			line, _, _ := strings.Cut(head(program, 256), "\n")
			if needed = nil; strings.HasPrefix(line, "#!") {
				needed = slices.DeleteFunc(strings.Fields(line[2:]), func(word string) bool { return word[0] == '-' })
			}
			if len(needed) > 1 && filepath.Base(needed[0]) != "env" {
				needed = needed[:1]
			}
		}
		b.elsewhere.Needs = append(b.elsewhere.Needs, needed[:min(len(needed), 2)]...)
	}
}

var shellBuiltins = strings.Fields("[ cd echo false kill printf pwd test true")

// trustCAElsewhere gives the place the host's CAs with the run's, since an image may have none.
func (b *specBuilder) trustCAElsewhere(ca []byte) {
	const caFile, bundleFile = launcher.ReservedDir + "/authority.pem", launcher.ReservedDir + "/bundle.pem"
	for _, file := range systemBundles {
		if text, _ := b.readUnlessHidden(file); len(text) > 0 && !bytes.Contains(text, []byte("PRIVATE KEY-----")) {
			b.add(launcher.Mount{Kind: launcher.ReadOnly, Path: HostCAs, Source: config.RealPath(file)})
			b.elsewhere.Bundles = []string{bundleFile, systemBundles[0]}
			break
		}
	}
	own := slices.Clone(ca)
	for _, name := range certificateVariables {
		if value := b.env.value(name); value != "" && name != "SSL_CERT_DIR" && !slices.Contains(systemBundles, value) {
			if more := b.certificatesIn(b.absolute(value)); !bytes.Contains(own, more) {
				own = append(own, more...)
			}
		}
		delete(b.env.base, name)
		delete(b.env.given, name)
	}
	b.addContent(caFile, own)
	b.addContent(bundleFile, own)
	b.addContent(systemBundles[0], own) // for programs that read no variable
	for _, name := range append(slices.Clip(bundleVariables), "CURL_CA_BUNDLE") {
		b.env.base[name] = bundleFile
	}
	b.env.base["NODE_EXTRA_CA_CERTS"] = caFile
	b.trustInChromium(ca)
}

// WithCAs returns s with complete bundles. file is where the caller finds what HostCAs shows.
func (s Spec) WithCAs(file string) (Spec, error) {
	if s.Elsewhere == nil || len(s.Elsewhere.Bundles) == 0 {
		return s, nil
	}
	cas, err := os.ReadFile(file)
	s.Mounts = slices.Clone(s.Mounts)
	for i, m := range s.Mounts {
		if m.Kind == launcher.Content && slices.Contains(s.Elsewhere.Bundles, m.Path) {
			s.Mounts[i].Data = slices.Concat(m.Data, []byte("\n"), cas)
		}
	}
	return s, err
}
