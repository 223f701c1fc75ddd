package config

import (
	"cmp"
	"slices"
	"time"

	"sbx/allowlists"
)

// Default names the profile and the list that apply when no other is named.
const Default = "default"

const (
	defaultAskTimeout    = 30 * time.Second
	defaultSnapshotLimit = 10 << 30
)

// A Mode says what happens to a request.
type Mode string

// The modes.
const (
	Enforce Mode = "enforce" // only what the lists allow passes
	Learn   Mode = "learn"   // unlisted public hosts pass too, and are marked
	Ask     Mode = "ask"     // unlisted hosts wait for a person
	Off     Mode = "off"     // there is no network
)

// A Staging says what a command works on in place of the project.
type Staging string

// The ways to stage. The zero value is none.
const (
	StageCopy    Staging = "copy"
	StageOverlay Staging = "overlay"
)

// A Profile holds the settings of a run. Paths are as the user wrote them.
type Profile struct {
	ID        string  // its name, as in [profile.NAME]
	Binding   Binding // of the project, if it has one
	Undefined error   // set if neither the user nor a trusted project defines the profile

	Lists []string
	Rules []allowlists.Rule
	Mode  Mode

	chosen     struct{ mode, askTimeout, failOnDeny bool } // by the user, so a project cannot change them
	AskTimeout time.Duration

	Dir               string
	Read, Write, Hide []string
	Env, EnvFiles     []string
	ProjectEnv        []string // NAME=VALUE, from the project; kept apart so that sbx never acts on them

	Secrets                               []SecretUse
	ExposeCredentials, ForeignCredentials bool

	Stage Staging
	Inbox bool
	Setup string // a shell line that prepares each checkout of a fork

	NoSnapshot    bool
	SnapshotLimit int64

	On    string // as it was written
	Place Place  // what Resolve has found that to name

	Devices []string
	Nested  bool

	Proxy     string // the socket of a shared proxy
	Publish   []Publication
	HostPorts []uint16

	Memory    int64
	Processes int
	CPUs      float64

	Name       string // of the run, for the log
	Timeout    time.Duration
	FailOnDeny bool
	NoOutput   bool

	Agent      string // that the command starts, if it is not one itself
	Retry      time.Duration
	PromptFile string

	Notices []string // about values that were read differently from how they were written
}

// Source returns the lists and rules that the profile puts in force.
func (p Profile) Source(paths Paths) allowlists.Source {
	return allowlists.Source{Dir: paths.Lists(), Lists: p.lists(), Rules: p.Rules}
}

func (p Profile) lists() []string {
	if p.Lists == nil {
		return []string{Default}
	}
	return slices.Clone(p.Lists)
}

func newProfile(name string) Profile {
	return Profile{ID: cmp.Or(name, Default), Mode: Enforce, AskTimeout: defaultAskTimeout, SnapshotLimit: defaultSnapshotLimit}
}

// LoggedName returns the name under which the log has the profile.
func (p Profile) LoggedName() string {
	if p.ID == Default || p.ID == "" {
		return cmp.Or(p.Binding.Profile, Default)
	}
	return p.ID
}
