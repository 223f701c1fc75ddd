package notify

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sbx/internal/config"
	"sbx/internal/serveaddr"
)

func settings(t *testing.T, text string) *config.Config {
	t.Helper()
	file := filepath.Join(t.TempDir(), "config.toml")
	if err := os.WriteFile(file, []byte("[notify]\n"+text), 0o600); err != nil {
		t.Fatal(err)
	}
	c, err := config.Load(file)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func getenv(name string) string { return map[string]string{"TOKEN": "tk_1"}[name] }

// receiver passes on each request as a line.
func receiver(t *testing.T, status int) (string, <-chan string) {
	got := make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		got <- strings.Join([]string{r.Method, r.URL.Path, r.Header.Get("Title"), r.Header.Get("Priority"), r.Header.Get("Authorization"), string(body)}, "|")
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
	}))
	t.Cleanup(server.Close)
	return server.URL, got
}

func TestChannels(t *testing.T) {
	url, got := receiver(t, http.StatusOK)
	m := Message{Question, "é\r\nX: y", "1 host waits", []string{"data.a.test"}, "#/"}
	for text, want := range map[string]string{
		`ntfy = "URL/topic"` + "\npassword-env = 'TOKEN'": "POST|/topic|=?UTF-8?b?w6kNClg6IHk=?=|high|Bearer tk_1|1 host waits",
		`ntfy = "URL/topic"` + "\nhosts = true":           "POST|/topic|=?UTF-8?b?w6kNClg6IHk=?=|high||1 host waits\ndata.a.test",
		`webhook = "URL/hook"`:                            `POST|/hook||||{"event":"question","title":"é\r\nX: y","text":"1 host waits"}`,
	} {
		if err := Send(t.Context(), config.Paths{State: t.TempDir()}, settings(t, strings.Replace(text, "URL", url, 1)), getenv, m); err != nil {
			t.Fatal(err)
		}
		if line := <-got; line != want {
			t.Errorf("%s\ngot  %q\nwant %q", text, line, want)
		}
	}
}

func TestCommandGetsTextAsText(t *testing.T) {
	out := filepath.Join(t.TempDir(), "out")
	c := settings(t, fmt.Sprintf(`command = '{ pwd; echo "$SBX_EVENT $SBX_TITLE"; cat; } >%s'`, out))
	if err := Send(t.Context(), config.Paths{State: t.TempDir()}, c, getenv, Message{Finished, "$(id)", "`id`", nil, "#/"}); err != nil {
		t.Fatal(err)
	}
	if got, _ := os.ReadFile(out); string(got) != "/\nfinished $(id)\n`id`\n" {
		t.Errorf("got %q", got)
	}
}

func TestAMessageFitsNtfysLimit(t *testing.T) {
	url, got := receiver(t, http.StatusOK)
	hosts := slices.Repeat([]string{strings.Repeat("x", 253)}, 1000)
	if err := Send(t.Context(), config.Paths{State: t.TempDir()}, settings(t, fmt.Sprintf("ntfy = '%s/t'\nhosts = true", url)), getenv, Message{Hosts: hosts}); err != nil {
		t.Fatal(err)
	}
	if line := <-got; len(line) > 4096 || !strings.HasSuffix(line, "and 990 more") {
		t.Errorf("got %d bytes", len(line))
	}
}

func TestAFailureStopsNoOtherChannelAndQuotesNoSecret(t *testing.T) {
	bad, _ := receiver(t, http.StatusTemporaryRedirect)
	good, got := receiver(t, http.StatusOK)
	err := Send(t.Context(), config.Paths{State: t.TempDir()}, settings(t, fmt.Sprintf("ntfy = '%s/s3cret'\nwebhook = '%s'\ncommand = 'exit 3'", bad, good)), getenv, Message{})
	if text := fmt.Sprint(err); !strings.Contains(text, "307") || !strings.Contains(text, "exit status 3") || strings.Contains(text, "s3cret") || len(got) != 1 {
		t.Errorf("got %v, and %d deliveries", err, len(got))
	}
}

func TestEveryChannelGetsTheLink(t *testing.T) {
	paths, out := config.Paths{State: t.TempDir()}, filepath.Join(t.TempDir(), "out")
	withdraw, err := serveaddr.Announce(paths, netip.MustParseAddrPort("127.0.0.1:7000"), &url.URL{Scheme: "https", Host: "box.test"})
	if err != nil {
		t.Fatal(err)
	}
	defer withdraw()
	links := make(chan string, 2)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var hook struct{ URL string }
		_ = json.NewDecoder(r.Body).Decode(&hook) // ntfy's body is not JSON
		links <- r.URL.Path + " " + r.Header.Get("Click") + " " + hook.URL
	}))
	defer server.Close()
	c := settings(t, fmt.Sprintf("ntfy = '%s/ntfy'\nwebhook = '%[1]s/hook'\ncommand = 'printf %%s \"$SBX_URL\" >%s'", server.URL, out))
	if err := Send(t.Context(), paths, c, getenv, Message{Event: Denied, Page: "#/denied"}); err != nil {
		t.Fatal(err)
	}
	const link = "https://box.test/#/denied"
	printed, _ := os.ReadFile(out)
	got := []string{<-links, <-links, string(printed)}
	if slices.Sort(got); !slices.Equal(got, []string{"/hook  " + link, "/ntfy " + link + " ", link}) {
		t.Errorf("got %q", got)
	}
}
