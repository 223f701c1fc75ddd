package spec

import "slices"

// An Access says what one stage can read, write and reach, in words. Besides,
// every stage sees the system's programs and has a home and a /tmp of its own.
type Access struct {
	Stage   string   `json:"stage"`
	Role    Role     `json:"role"`
	Reads   []string `json:"reads"`
	Writes  []string `json:"writes"`
	Reaches []string `json:"reaches"`
	Tools   []string `json:"tools"` // "all" stands for every one
	Gate    bool     `json:"gate"`
}

// Access returns who can read, write and reach what, in the order of the stages.
func (f *Flow) Access() []Access {
	all := make([]Access, len(f.Stages))
	for i, s := range f.Stages {
		all[i] = Access{s.Name, s.Role, s.reads(), s.writes(), f.reaches(s), s.tools(), s.Gate}
	}
	return all
}

// workspaces returns the stage's workspaces. A plan may send a builder's commands
// to the lab.
func (s Stage) workspaces() []string {
	switch {
	case s.Workspace == None:
		return []string{}
	case s.Role == Builder:
		return []string{string(s.Workspace), string(Lab)}
	default:
		return []string{string(s.Workspace)}
	}
}

func (s Stage) reads() []string {
	reads := s.workspaces()
	if s.Role == Validator {
		reads = append(reads, "diff", "log")
	}
	for _, name := range s.Inputs {
		reads = append(reads, "from "+name)
	}
	return reads
}

func (s Stage) writes() []string {
	if !s.Writes {
		return []string{}
	}
	writes := s.workspaces()
	if s.Workspace == DataRoom {
		writes[0] += "/outputs"
	}
	return writes
}

func (f *Flow) reaches(s Stage) []string {
	reaches := []string{}
	switch {
	case s.Role == Command:
	case f.Over == DataRoom:
		reaches = append(reaches, "local model")
	default:
		reaches = append(reaches, "model")
	}
	if s.Writes && s.Workspace == Repo {
		reaches = append(reaches, "profile's hosts")
	}
	reaches = append(reaches, s.Allow...)
	for _, name := range s.Lists {
		reaches = append(reaches, "list "+name)
	}
	return reaches
}

func (s Stage) tools() []string {
	switch {
	case s.Role == Command:
		return []string{}
	case s.Tools == nil:
		return []string{"all"}
	default:
		return slices.Clone(s.Tools)
	}
}
