//go:build linux

package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"sbx/internal/dev/testnet"
	"sbx/internal/dev/testplace"
)

const (
	// dirVariable names the scratch directory, once it has the programs in it.
	dirVariable = "SBX_BENCH_DIR"

	releaseTags = "netgo,osusergo,sqlite_omit_load_extension,urfave_cli_no_docs"
	benchUser   = 65533 // not 65534, which is how root looks from a user namespace
)

type options struct {
	rows    []row
	places  []place
	peers   []string
	rounds  int
	logRows int
	runs    int
	guests  int
	files   int
	time    time.Duration
	sbx     string
	keep    string
	verbose bool
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("bench: ")
	err := run(os.Args[1:])
	if exit, ok := err.(*exec.ExitError); ok && exit.Exited() { //nolint:errorlint // only a bare one is our next stage, which has said why
		os.Exit(exit.ExitCode())
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(args []string) error {
	if len(args) >= 2 {
		switch args[0] {
		case loadCommand:
			return generateLoad(args[1])
		case guestCommand:
			return simulateGuest(args[1])
		case reverseCommand:
			return serveReverse(args[1:])
		}
	}
	opts, err := parse(args)
	switch dir := os.Getenv(dirVariable); {
	case err != nil:
		return err
	case dir == "":
		return prepare(opts, args)
	case !testnet.Inside():
		return testnet.Rerun(args, os.Stdout, os.Stderr)
	case os.Getenv(placeVariable) != "":
		return measurePlace(opts, dir, os.Getenv(placeVariable))
	default:
		return measure(opts, dir)
	}
}

func parse(args []string) (options, error) {
	var names, everyPeer []string
	for _, p := range peers {
		everyPeer = append(everyPeer, p.name)
	}
	for _, r := range rows {
		names = append(names, r.name)
	}
	for _, p := range places {
		names = append(names, p.name)
	}
	opts := options{rows: rows, places: places, peers: everyPeer}
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.Func("only", "measure only these `rows`: "+strings.Join(names, ","), func(list string) error {
		opts.rows, opts.places = nil, nil
		for name := range strings.SplitSeq(list, ",") {
			switch i := slices.Index(names, name); {
			case i < 0:
				return fmt.Errorf("no row is called %q", name)
			case i < len(rows):
				opts.rows = append(opts.rows, rows[i])
			default:
				opts.places = append(opts.places, places[i-len(rows)])
			}
		}
		return nil
	})
	flags.Func("peers", "measure only these `peers`, or none: "+strings.Join(everyPeer, ","), func(list string) error {
		opts.peers = nil
		for name := range strings.SplitSeq(list, ",") {
			if i := slices.IndexFunc(everyPeer, func(p string) bool { return strings.EqualFold(p, name) }); i >= 0 {
				opts.peers = append(opts.peers, everyPeer[i])
			} else if name != "none" {
				return fmt.Errorf("no peer is called %q", name)
			}
		}
		return nil
	})
	flags.IntVar(&opts.logRows, "log-rows", 10_000_000, "the size of the large log")
	flags.IntVar(&opts.files, "files", 15_000, "how many files a project has")
	flags.IntVar(&opts.runs, "runs", 100, "how many runs share a database")
	flags.IntVar(&opts.guests, "guests", 1000, "how many simulated guests one sbx serves")
	flags.IntVar(&opts.rounds, "rounds", 5, "how often each contender has its turn")
	flags.DurationVar(&opts.time, "time", time.Second, "the length of a turn")
	flags.StringVar(&opts.sbx, "sbx", "", "measure this `binary` in place of a fresh build")
	flags.StringVar(&opts.keep, "keep", "", "keep the large log in this `folder`, and reuse it")
	flags.BoolVar(&opts.verbose, "v", false, "print every sample")
	_ = flags.Parse(args) // it exits on an error
	switch {
	case flags.NArg() > 0:
		return opts, fmt.Errorf("unexpected argument %q; choose rows with -only", flags.Arg(0))
	case min(opts.rounds, opts.logRows, opts.runs, opts.guests, opts.files) < 1:
		return opts, errors.New("-rounds, -log-rows, -runs, -guests and -files must be at least 1")
	case opts.time <= 0 || opts.time > time.Minute:
		return opts, errors.New("-time must be above zero and at most 1m")
	}
	return opts, nil
}

// prepare fills a scratch directory and runs the next stage in it, with an
// environment of its own and without root's privileges.
func prepare(opts options, args []string) error {
	// /tmp is often in memory, which would flatter every log.
	dir, err := os.MkdirTemp(cmp.Or(os.Getenv("TMPDIR"), "/var/tmp"), "sbx-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	self, sbx := filepath.Join(dir, "bench"), filepath.Join(dir, "sbx")
	if opts.sbx == "" {
		err = build(sbx)
	} else {
		err = copyProgram(opts.sbx, sbx)
		_ = copyProgram(testplace.GuestFile(opts.sbx), testplace.GuestFile(sbx)) // it can do without
	}
	if err := errors.Join(err, copyProgram("/proc/self/exe", self)); err != nil {
		return err
	}

	cmd := exec.Command(self, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, os.Stdout, os.Stderr
	path := os.Getenv("PATH") + ":/usr/sbin:" + filepath.Join(testnet.Tools(), "node_modules", ".bin")
	cmd.Env = []string{dirVariable + "=" + dir, "TMPDIR=" + dir, "PATH=" + path, "SBX_TEST_TOOLS=" + testnet.Tools()}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	writable := []string{dir}
	if opts.keep != "" {
		kept, err := filepath.Abs(filepath.Join(opts.keep, largeHome))
		if err == nil {
			err = os.MkdirAll(kept, 0o755)
		}
		if err != nil {
			return err
		}
		cmd.Args = append(cmd.Args, "-keep", filepath.Dir(kept))
		writable = append(writable, kept)
	}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: benchUser, Gid: benchUser}
		for _, dir := range writable {
			if err := os.Lchown(dir, benchUser, benchUser); err != nil {
				return err
			}
		}
	}
	if err = runUntilStopped(cmd); interrupted(err) {
		return err
	}
	return cmp.Or(err, runPlaces(opts.places, args, cmd.Env))
}

// interrupted reports whether a signal has ended a stage.
func interrupted(err error) bool {
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && !exit.Exited()
}

// runUntilStopped outlives an interrupt, so that the scratch directory is removed.
func runUntilStopped(cmd *exec.Cmd) error {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, os.Interrupt, syscall.SIGTERM)
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() {
		<-stop
		_ = cmd.Process.Kill() // and each stage dies with its parent
	}()
	return cmd.Wait()
}

func build(path string) error {
	log.Print("building sbx")
	cmd := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-tags", releaseTags,
		"-ldflags", "-s -w -linkmode external -extldflags -static", "-o", path, "sbx/cmd/sbx")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build sbx (run this in its checkout, or give -sbx): %w\n%s", err, out)
	}
	return testplace.BuildGuest(path, testplace.GuestFile(path))
}

func copyProgram(from, to string) error {
	program, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return os.WriteFile(to, program, 0o755)
}

// measure runs the rows. One that fails does not stop the others.
func measure(opts options, dir string) error {
	l, err := openTestbed(opts, dir)
	if err != nil {
		return err
	}
	l.printHeading()
	var errs []error
	for _, r := range opts.rows {
		start := time.Now()
		lines, err := r.measure(l)
		if opts.verbose {
			log.Printf("%s took %.0f s", r.name, time.Since(start).Seconds())
		}
		errs = append(errs, printRow(r.name, lines, err))
	}
	return errors.Join(errs...)
}

// printRow returns the row's error, with its name.
func printRow(name string, lines []line, err error) error {
	if err != nil {
		err = fmt.Errorf("%s: %w", name, err)
		fmt.Printf("| %s | | | | | **failed** |\n", name)
	}
	for _, line := range lines {
		fmt.Println(line)
	}
	return err
}
