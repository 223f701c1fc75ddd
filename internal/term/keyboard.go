package term

import (
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A Keyboard reads single keys from a terminal. Until it is closed, it restores
// the terminal's modes before a signal ends or suspends the process.
type Keyboard struct {
	tty              *os.File
	usual, singleKey unix.Termios
	stopSignals      func()
	decoder          keyDecoder

	mu       sync.Mutex // guards question, and the terminal's modes
	question func()     // shows the open question again
}

// OpenKeyboard returns the keyboard of tty, which the caller must close.
func OpenKeyboard(tty *os.File) (*Keyboard, error) {
	usual, err := getModes(tty)
	if err != nil {
		return nil, fmt.Errorf("read the terminal's modes: %w", err)
	}
	k := &Keyboard{tty: tty, usual: *usual, singleKey: *usual}
	k.singleKey.Lflag &^= unix.ICANON | unix.ECHO
	k.singleKey.Cc[unix.VMIN], k.singleKey.Cc[unix.VTIME] = 1, 0
	k.stopSignals = OnSignal(k.handle, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGTSTP)
	return k, nil
}

func (k *Keyboard) handle(sig syscall.Signal) {
	k.mu.Lock()
	defer k.mu.Unlock()
	_ = setModes(k.tty, &k.usual) // fails only if the terminal has gone
	if sig != syscall.SIGTSTP {
		exitFor(sig)
	}
	Suspend()
	if k.question != nil && setModes(k.tty, &k.singleKey) == nil {
		k.question()
	}
}

// exitFor ends the question's line, and then the process.
func exitFor(sig syscall.Signal) {
	fmt.Println()
	if sig == syscall.SIGINT {
		signal.Reset(sig)
		raiseInterrupt()
	}
	os.Exit(128 + int(sig))
}

// Close restores the terminal's modes.
func (k *Keyboard) Close() {
	k.mu.Lock()
	k.question = nil
	_ = setModes(k.tty, &k.usual)
	k.mu.Unlock()
	k.stopSignals()
}

// Ask shows a question, and waits for one of choices to be typed after that.
// Ctrl-D gives [io.EOF].
func (k *Keyboard) Ask(w io.Writer, question, choices string) (byte, error) {
	k.mu.Lock()
	k.question = func() { fmt.Fprint(w, question) }
	err := setModes(k.tty, &k.singleKey)
	k.question()
	k.mu.Unlock()
	if err != nil {
		return 0, fmt.Errorf("set the terminal's modes: %w", err)
	}
	input := make([]byte, 4096)
	for {
		n, err := k.tty.Read(input)
		if err != nil {
			return 0, err
		}
		// Several keys at once were pasted, not chosen.
		switch keys := k.decoder.keys(input[:n], time.Now()); {
		case keys == "\x04":
			return 0, io.EOF
		case len(keys) == 1 && strings.Contains(choices, keys):
			return keys[0], nil
		}
	}
}

// A keyDecoder drops escape sequences, even those that arrive in pieces.
type keyDecoder struct {
	state escapeState
	last  time.Time
}

type escapeState uint8

const (
	noEscape     escapeState = iota
	afterEscape              // ESC, which may be the key itself
	inSequence               // ESC [ or ESC O, up to a final character
	inTextEscape             // ESC ] and the like, up to BEL or another ESC
)

// escapePause is how long the rest of a sequence may take.
const escapePause = 500 * time.Millisecond

// keys returns the plain keys in input, without Enter.
func (d *keyDecoder) keys(input []byte, now time.Time) string {
	late := now.Sub(d.last) > escapePause
	d.last = now
	var keys []byte
	for _, c := range input {
		switch {
		case c == 0x1b:
			d.state = afterEscape
		case d.state == afterEscape && (c == '[' || c == 'O'):
			d.state = inSequence
		case d.state == inSequence:
			if c >= '@' && c != '[' {
				d.state = noEscape
			}
		case d.state == afterEscape && !late:
			if d.state = noEscape; strings.IndexByte("]P^_X", c) >= 0 {
				d.state = inTextEscape
			}
		case d.state == inTextEscape && !late:
			if c == '\a' {
				d.state = noEscape
			}
		default:
			if d.state = noEscape; c != '\r' && c != '\n' {
				keys = append(keys, c)
			}
		}
		late = false
	}
	return string(keys)
}
