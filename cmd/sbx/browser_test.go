//go:build !race

package main

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/rogpeppe/go-internal/testscript"

	"sbx/internal/dev/testnet"
)

// browserTimeout is for one step on a starved machine.
const browserTimeout = time.Minute

// A browser is one tab of headless Chromium, the size of a phone. It is in India, and
// so 5:30 ahead of the server.
type browser struct {
	ts      *testscript.TestScript
	tab     context.Context
	console chan chromedp.ConsoleMessage
	origin  string // of the last login link
}

// browse is the script's command. The first use starts Chromium.
func (s *script) browse(ts *testscript.TestScript, args []string) {
	if s.browser == nil {
		s.browser = startBrowser(ts, testnet.Program(s.t, "chromium"))
	}
	b, text := s.browser, strings.Join(args[1:], " ")
	switch {
	case args[0] == "console":
		b.printConsole()
	case text == "":
		ts.Fatalf("usage: %s", browserUsage)
	case args[0] == "login":
		b.login(ts.ReadFile(text))
	case args[0] == "open":
		b.load(b.origin + "/#" + text)
	case args[0] == "see":
		b.until(fmt.Sprintf("document.body.innerText.includes(%q)", text))
	case args[0] == "follow":
		b.until(fmt.Sprintf("(%s)(%q)", followLink, text))
	case args[0] == "press":
		b.until(fmt.Sprintf("(%s)(%q, %q)", pressButton, args[1], strings.Join(args[2:], " ")))
	case args[0] == "type":
		b.until(fmt.Sprintf("(%s)(%q, %q)", fillField, args[1], strings.Join(args[2:], " ")))
	case args[0] == "holds":
		b.until(text)
	default:
		ts.Fatalf("usage: %s", browserUsage)
	}
}

func startBrowser(ts *testscript.TestScript, program string) *browser {
	// Not below $WORK: Chromium's socket needs a short path.
	home, err := os.MkdirTemp("/tmp", "sbx-chromium")
	ts.Check(err)
	ts.Defer(func() { os.RemoveAll(home) })

	// chromedp adds --no-sandbox for root, and for nobody else.
	tab, stop := chromedp.NewContext(context.Background(), chromedp.WithAllocatorOptions(
		chromedp.ExecPath(program), chromedp.UserDataDir(home+"/profile"), chromedp.DisableGPU,
		chromedp.Flag("disable-component-update", true), chromedp.WSURLReadTimeout(browserTimeout),
		chromedp.NoInheritEnv, chromedp.Env("HOME="+home, "TMPDIR="+home, "PATH=/usr/bin:/bin", "TZ=Asia/Kolkata")))
	ts.Defer(stop)
	ts.Check(chromedp.Do(tab, chromedp.EmulateViewport(390, 844)))

	b := &browser{ts: ts, tab: tab, console: make(chan chromedp.ConsoleMessage)}
	messages := chromedp.Console(tab)
	go func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			select {
			case b.console <- message:
			case <-tab.Done():
			}
		}
	}()
	return b
}

// login follows the link in what sbx serve printed.
func (b *browser) login(printed string) {
	link := regexp.MustCompile(`(http://\S+)/#login=\S+`).FindStringSubmatch(printed)
	if link == nil {
		b.ts.Fatalf("no login link in %q", printed)
	}
	b.origin = link[1]
	b.load(link[0])
}

// load makes a new document even if only the fragment differs, so that no
// later step can match what the last page showed.
func (b *browser) load(url string) {
	ctx, cancel := context.WithTimeout(b.tab, browserTimeout)
	defer cancel()
	b.ts.Check(chromedp.Do(ctx, chromedp.Navigate("about:blank"), chromedp.Navigate(url)))
}

// until waits for a JavaScript expression to be true.
func (b *browser) until(expression string) {
	ctx, cancel := context.WithTimeout(b.tab, 2*browserTimeout)
	defer cancel()
	for deadline := time.Now().Add(browserTimeout); ; time.Sleep(50 * time.Millisecond) {
		done, err := chromedp.Run(ctx, chromedp.Evaluate[bool]("Boolean("+expression+")"))
		if done {
			return
		}
		if time.Now().After(deadline) {
			shown, _ := chromedp.Run(ctx, chromedp.Evaluate[string]("document.body.innerText"))
			b.ts.Fatalf("gave up after %v (error: %v). The page shows:\n%s", browserTimeout, err, shown)
		}
	}
}

// pressButton clicks the visible button with a label, in the smallest part of
// the page, or of its question, that also has some text. It finds and clicks in one turn of the
// event loop, so the page cannot redraw in between.
const pressButton = `(label, text) => {
	const parts = [...document.querySelectorAll(document.querySelector('dialog') ? 'dialog' : 'body, body *')].filter(e => e.textContent.includes(text));
	const button = parts.sort((a, b) => a.textContent.length - b.textContent.length)
		.flatMap(part => [...part.querySelectorAll('button')])
		.find(b => b.textContent.trim() === label && b.checkVisibility());
	if (!button || button.closest(':disabled, [aria-disabled], [aria-busy], [inert]')) return false;
	button.scrollIntoView({block: 'nearest'});
	const {x, y, width, height} = button.getBoundingClientRect();
	button.dispatchEvent(new PointerEvent('pointerdown', {clientX: x + width / 2, clientY: y + height / 2, bubbles: true}));
	button.click();
	return true;
}`

// fillField gives a value to the field with a label, or toggles it if it is a checkbox.
const fillField = `(label, value) => {
	const field = [...document.querySelectorAll('main:not([inert]) [aria-label], dialog input')].find(e => e.ariaLabel === label && 'value' in e);
	if (field?.type === 'checkbox') field.click();
	else if (field) Object.assign(field, {value}).dispatchEvent(new Event('change'));
	return field;
}`

// followLink clicks the first link or fold that has some text.
const followLink = `text => {
	const link = [...document.querySelectorAll('main:not([inert]) :is(a, summary)')].find(a => a.textContent.includes(text));
	link?.click();
	return link;
}`

// printConsole prints the messages since it was last called: exceptions, failed
// requests and what the content security policy refused. They arrive in order,
// so a message of its own marks the end.
func (b *browser) printConsole() {
	const end = "the end of the console"
	out := b.ts.Stdout()
	b.until("!console.log(" + strconv.Quote(end) + ")")
	for {
		select {
		case message := <-b.console:
			if message.Text == end {
				return
			}
			fmt.Fprintln(out, message, message.URL)
		case <-time.After(browserTimeout):
			b.ts.Fatalf("the console is silent")
		}
	}
}
