//go:build linux

package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"

	"sbx/internal/dev/testnet"
)

// A testbed is the closed network, and a user's home with a project in it.
type testbed struct {
	options
	network            *testnet.Network
	dir, home, project string
	absent             []string // peers that are missing or not wanted
	env                []string // for a place
}

func openTestbed(opts options, dir string) (*testbed, error) {
	network, err := testnet.Open()
	if err != nil {
		return nil, err
	}
	l := &testbed{options: opts, network: network, dir: dir, home: filepath.Join(dir, "home")}
	for _, p := range peers {
		if !slices.Contains(opts.peers, p.name) {
			l.absent = append(l.absent, p.name)
		} else if err := p.installed(); err != nil {
			log.Printf("%s is left out: %v; to install it: %s", p.name, err, p.install)
			l.absent = append(l.absent, p.name)
		}
	}
	// Go raises this limit for itself, but for its children only once it is set by hand.
	var files syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err != nil {
		return nil, err
	}
	return l, errors.Join(syscall.Setrlimit(syscall.RLIMIT_NOFILE, &files), l.makeProject(network.CAFile()), serveOrigins())
}

// makeProject puts the client and the CA's certificate where every sandbox can see them.
func (l *testbed) makeProject(ca string) error {
	l.project = filepath.Join(l.home, "project")
	return errors.Join(os.MkdirAll(l.project, 0o700), os.WriteFile(filepath.Join(l.home, ".gitconfig"), []byte("[user]\nname = Ada\nemail = ada@a.test\n"), 0o600),
		copyProgram(filepath.Join(l.dir, "bench"), l.client()), os.Link(ca, filepath.Join(l.project, caFile)))
}

// client is the path of the load generator.
func (l *testbed) client() string { return filepath.Join(l.project, "client") }

// command is a program as the testbed's user would start it in the project.
func (l *testbed) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir = l.project
	cmd.Env = append([]string{"HOME=" + l.home, "PATH=" + os.Getenv("PATH"), "LANG=C.UTF-8"}, l.env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	return cmd
}

// complete runs cmd to its end. An error has its output.
func complete(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}

// kill ends a command of the testbed's, and its children.
func kill(cmd *exec.Cmd) { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }

// A candidate takes samples. A sample has one value for each thing measured.
type candidate struct {
	name   string
	sample func() ([]float64, error)
}

// results hold the sample of each round, by candidate.
type results map[string][][]float64

// compare lets the candidates take turns, and starts each round with the next
// one, so that drift and leftovers fall on all alike. A peer that fails drops out.
func (l *testbed) compare(rounds int, candidates ...candidate) (results, error) {
	samples, out := results{}, slices.Clone(l.absent)
	for round := range rounds {
		for turn := range candidates {
			c := candidates[(round+turn)%len(candidates)]
			if slices.Contains(out, c.name) {
				continue
			}
			sample, err := c.sample()
			switch {
			case err == nil:
				samples[c.name] = append(samples[c.name], sample)
				if l.verbose {
					log.Printf("%s: %.2f", c.name, sample)
				}
			case slices.ContainsFunc(peers, func(p peer) bool { return p.name == c.name }):
				log.Printf("%s drops out: %v", c.name, err)
				out = append(out, c.name)
				delete(samples, c.name)
			default:
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
		}
	}
	return samples, nil
}

// median is that of the ith value of a candidate's samples.
func (r results) median(name string, i int) float64 {
	var values []float64
	for _, sample := range r[name] {
		values = append(values, sample[i])
	}
	return median(values)
}

// ratio is the median of each round's own. A shared machine changes its speed
// between rounds, and two medians might come from different ones.
func (r results) ratio(ours, theirs string) float64 {
	var ratios []float64
	for round, sample := range r[ours] {
		ratios = append(ratios, sample[0]/r[theirs][round][0])
	}
	return median(ratios)
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
