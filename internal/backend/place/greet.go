package place

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"syscall"
	"time"

	"sbx/internal/backend/wire"
	"sbx/internal/hint"
	"sbx/internal/taint"
)

// A greeter reads a conn up to a guest's greeting. What comes before may be a login's banner.
type greeter struct {
	conn
	in *bufio.Reader
}

// shellSays starts each line that our commands have a shell print.
const shellSays = "sbx-shell "

// greet calls talk, which may bring the guest there, and returns c once that has greeted. If it
// takes long, it passes on what the program says, such as that it is fetching an image.
func greet(ctx context.Context, c conn, notice func(string), talk func(greeter) error) (conn, error) {
	g, result := greeter{c, bufio.NewReaderSize(c, 4<<10)}, make(chan error, 1)
	go func() { result <- talk(g) }()
	var told string
	for tick := time.Tick(2 * time.Second); ; {
		select {
		case <-tick:
			if said := c.said.last(1); said != told {
				told = said
				notice(said)
			}
		case <-ctx.Done():
			c.kill()
			return conn{}, errors.Join(ctx.Err(), c.Close())
		case err := <-result:
			if err == nil {
				c.ReadWriteCloser = wire.Pipes{ReadCloser: io.NopCloser(g.in), WriteCloser: c.ReadWriteCloser}
				return c, nil
			}
			if _ = c.Close(); errors.Is(err, io.EOF) || errors.Is(err, syscall.EPIPE) {
				err = cmp.Or(c.cause(), errors.New("it ended before sbx had started there"))
			}
			return conn{}, err
		}
	}
}

// next returns what the shell says next, or "" for the greeting.
func (g greeter) next() (string, error) {
	for room := 64 << 10; room > 0; {
		raw, err := g.in.ReadSlice('\n')
		if room -= len(raw); err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return "", err
		}
		line := strings.TrimSuffix(string(raw), "\n")
		switch said, isShell := strings.CutPrefix(line, shellSays); {
		case line == wire.Greeting:
			return "", nil
		case strings.HasSuffix(line, "\r") && (isShell || strings.HasPrefix(line, wire.GreetingStart)):
			return "", hint.With(errors.New("the shell there has a terminal, which would spoil the stream"), "give its program the option for none, such as -T")
		case strings.HasPrefix(line, wire.GreetingStart):
			return "", hint.With(errors.New("the guest is of another version of sbx"), "replace the sbx-linux-* files beside sbx with this version's")
		case isShell && said != "":
			return said, nil
		}
	}
	return "", errors.New("it prints much, and nothing of sbx's")
}

// await is for a guest that needs no shell to start.
func (g greeter) await() error {
	if said, err := g.next(); said == "" {
		return err
	}
	return wire.ErrProtocol
}

// A start says how a shell is to start a guest.
type start struct {
	dir func(k kit) string      // where the kit goes, as a word of shell
	run func(sbx string) string // the line that starts it, given the words for sbx
}

// bring starts a guest through a shell, and first sends its kit unless that is there. A shell may
// read ahead, so nothing is sent until the shell has said that it is ready for just that.
func (s start) bring(g greeter, history taint.History) (kit, error) {
	runIn := func(k kit) string { return s.run(strings.Join(k.command(s.dir(k)), " ")) }
	script := `m=$(uname -sm); echo; echo "` + shellSays + `$m"; case $m in`
	for _, system := range slices.Sorted(maps.Keys(processors)) {
		if k, err := kitFor(processors[system], history); err == nil {
			script += fmt.Sprintf(` '%s') if [ -x %s/sbx ]; then %s; fi;;`, system, s.dir(k), runIn(k))
		}
	}
	system, err := g.ask(script + " esac; echo " + shellSays + "missing $(command -v gzip)")
	if err != nil {
		return kit{}, err
	}
	k, err := kitFor(processors[system], history)
	if err != nil {
		return k, fmt.Errorf("it is %s: %w", wire.Clean(system), err)
	}
	missing, err := g.next()
	if err != nil || missing == "" {
		return k, err
	}

	var contents [][]byte
	script = fmt.Sprintf(`t=%s.new$$; mkdir -p "$t" || exit`, s.dir(k))
	for _, f := range k.files {
		read, unpack := f.read, ""
		if strings.HasSuffix(missing, "gzip") {
			read, unpack = f.compressed, "| gzip -dc"
		}
		data, err := read()
		if err != nil {
			return k, err
		}
		contents = append(contents, data)
		script += fmt.Sprintf(`; echo %sready; head -c %d %s >"$t/%s" || exit`, shellSays, len(data), unpack, f.name)
	}
	_, err = g.ask(script + "; echo " + shellSays + "sent")
	for i := 0; i < len(contents) && err == nil; i++ {
		if _, err = g.Write(contents[i]); err == nil {
			_, err = g.next()
		}
	}
	if err != nil {
		return k, err
	}
	// Only now is the kit known to be whole. Another run may have brought the same meanwhile.
	_, err = fmt.Fprintf(g, `echo 'exec %s %s "$1"' >"$t/%s" && chmod 755 "$t" "$t"/* || exit; if [ -d %[4]s ]; then rm -r "$t"; else mv "$t" %[4]s; fi; %s`+"\n",
		strings.Join(k.command(wire.KitDir), " "), wire.Command, startFile, s.dir(k), runIn(k))
	return k, cmp.Or(err, g.await())
}

func (g greeter) ask(line string) (string, error) {
	if _, err := io.WriteString(g, line+"\n"); err != nil {
		return "", err
	}
	return g.next()
}

// connect returns the stream to the guest that s starts through the shell on c.
func (s start) connect(ctx context.Context, c conn, history taint.History, notice func(string)) (conn, kit, error) {
	var k kit
	c, err := greet(ctx, c, notice, func(g greeter) (err error) {
		k, err = s.bring(g, history)
		return err
	})
	if err != nil {
		return c, kit{}, err
	}
	return c, k, nil
}
