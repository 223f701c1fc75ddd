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
	"sbx/internal/dev/testplace"
)

// placeVariable names the place that a stage is to measure.
const placeVariable = "SBX_BENCH_PLACE"

// A place is a row for --on. To add one, list it here.
type place struct {
	name    string // as testplace.Start takes it
	measure func(*placeTestbed) ([]line, error)
}

var places = []place{
	{"podman", engine{
		run:    []string{"podman", "run", "--rm", "--network=none", testplace.ToolsImage},
		stream: []string{"podman", "run", "--rm", "--network=none", "--interactive", testplace.ToolsImage, "sh", "-c"},
	}.row},
	{"gvisor", engine{
		run:    []string{"runsc", "--rootless", "--network=none", "do"},
		stream: []string{"runsc", "--rootless", "--network=none", "do", "sh", "-c"},
	}.row},
	{"ssh", engine{run: []string{"ssh", "box"}, stream: []string{"ssh", "box"}}.row},
	{"k8s", jobsRow},
}

// A placeTestbed is a testbed whose user can reach a place.
type placeTestbed struct {
	*testbed
	*testplace.Place
	name string
}

// runPlaces gives each place a stage of its own, since starting one takes root and then gives that up.
func runPlaces(wanted []place, args, env []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	var failure error
	for _, p := range wanted {
		if os.Geteuid() != 0 || os.Getenv(testplace.UserVariable) == "" {
			leaveOut(p.name, fmt.Errorf("it needs root, and an ordinary user's name in %s", testplace.UserVariable))
			continue
		}
		cmd := exec.Command(self, args...)
		cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = os.Stdout, os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		cmd.Env = slices.Concat(env, []string{
			placeVariable + "=" + p.name, testplace.UserVariable + "=" + os.Getenv(testplace.UserVariable),
		})
		if err := runUntilStopped(cmd); interrupted(err) {
			return err
		} else if err != nil {
			failure = err
		}
	}
	return failure
}

func leaveOut(name string, why error) {
	log.Printf("%s is left out: %v", name, why)
	fmt.Println(line{"`--on " + name + "`", 5: "not measured"})
}

// measurePlace is the stage of one place.
func measurePlace(opts options, dir, name string) error {
	i := slices.IndexFunc(places, func(p place) bool { return p.name == name })
	if i < 0 {
		return fmt.Errorf("no place is called %q", name)
	}
	network, err := testnet.Open()
	if err != nil {
		return err
	}
	programs, _ := filepath.Glob(filepath.Join(dir, sbx+"*")) // with its guest
	p, err := testplace.Start(network, name, append(programs, filepath.Join(dir, "bench"), network.CAFile())...)
	if errors.Is(err, testplace.ErrLacks) {
		leaveOut(name, err)
		return nil
	} else if err != nil {
		return printRow(name, nil, err)
	}
	defer p.Close()
	l := &testbed{options: opts, network: network, dir: p.Dir, home: filepath.Join(p.Dir, "home"), env: p.Env}
	if err := l.makeProject(filepath.Join(p.Dir, filepath.Base(network.CAFile()))); err != nil {
		return printRow(name, nil, err)
	}
	lines, err := places[i].measure(&placeTestbed{l, p, name})
	return printRow(name, lines, err)
}
