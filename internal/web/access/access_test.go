package access

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"sbx/internal/config"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestCodesAndSessionsExpire(t *testing.T) {
	s, now := At(config.Paths{State: t.TempDir()}), time.Now()
	s.now = func() time.Time { return now }
	early, late, token := must(s.NewCode()), must(s.NewCode()), must(s.NewToken("", Full))

	now = now.Add(CodeLife - time.Second)
	session := must(s.Login(early))
	now = now.Add(time.Second)
	if _, err := s.Login(late); !errors.Is(err, ErrUnknown) {
		t.Errorf("an old code: %v", err)
	}
	now = now.Add(SessionLife - 2*time.Second)
	must(s.Check(session))
	now = now.Add(time.Second)
	if _, err := s.Check(session); !errors.Is(err, ErrUnknown) {
		t.Errorf("an old session: %v", err)
	}
	must(s.Check(token))
	if left := must(os.ReadDir(s.records.Path)); len(left) != 1 {
		t.Errorf("left %v, want only the token", left)
	}
}

func TestACodeLogsInOnce(t *testing.T) {
	s := At(config.Paths{State: t.TempDir()})
	code := must(s.NewCode())
	var logins atomic.Int32
	var wg sync.WaitGroup
	for range 16 {
		wg.Go(func() {
			if _, err := s.Login(code); err == nil {
				logins.Add(1)
			}
		})
	}
	if wg.Wait(); logins.Load() != 1 {
		t.Errorf("%d logins", logins.Load())
	}
}

func TestOnlyACodeLogsIn(t *testing.T) {
	s := At(config.Paths{State: t.TempDir()})
	for _, secret := range []string{must(s.NewToken("", Submit)), must(s.Login(must(s.NewCode())))} {
		if _, err := s.Login(secret); !errors.Is(err, ErrUnknown) {
			t.Errorf("Login: %v", err)
		}
		must(s.Check(secret))
	}
}

func TestOnlyHashesAreStored(t *testing.T) {
	s := At(config.Paths{State: t.TempDir()})
	token := must(s.NewToken("ci", Full))
	file := must(filepath.Glob(filepath.Join(s.records.Path, "*")))[0]
	if stored := file + string(must(os.ReadFile(file))); strings.Contains(stored, strings.TrimPrefix(token, "sbx_")) {
		t.Errorf("the token is in %s", stored)
	}
	if _, err := s.Check(strings.TrimSuffix(filepath.Base(file), ".json")); !errors.Is(err, ErrUnknown) {
		t.Errorf("the hash as a token: %v", err)
	}
	for _, path := range []string{s.records.Path, file} {
		if mode := must(os.Stat(path)).Mode(); mode&0o077 != 0 {
			t.Errorf("%s has mode %v", path, mode)
		}
	}
}

func TestAnUnreadableCredentialIsRefusedAndKept(t *testing.T) {
	for content, want := range map[string]string{`{"version":2,"kind":"token","scope":"full"}`: "has format 2", `{"ver`: "is damaged"} {
		s := At(config.Paths{State: t.TempDir()})
		bad := must(s.NewToken("", Full))
		if err := os.WriteFile(s.records.File(hashOf(bad)), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		must(s.Check(must(s.NewToken("", Full))))
		if _, err := s.Check(bad); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Check: %v, want %q", err, want)
		}
		if all, err := s.List(); len(all) != 1 || err == nil {
			t.Errorf("List: %v, %v; want the good one and an error", all, err)
		}
	}
}
