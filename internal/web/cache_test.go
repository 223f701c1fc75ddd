package web

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAsyncCacheAnswersLaterAndOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s asyncCache[int]
		calls := 0
		compute := func() (int, error) { //nolint:unparam // get wants this shape
			time.Sleep(cacheWait * 5 / 4)
			calls++
			return calls, nil
		}
		want := func(key string, answers ...int) { // 0 is not ready
			t.Helper()
			for _, answer := range answers {
				if got, ready, err := s.get(key, compute); got != answer || ready != (answer > 0) || err != nil {
					t.Fatalf("%s: got %d, %t, %v; want %d", key, got, ready, err, answer)
				}
			}
		}
		want("a", 0, 1, 1)
		want("b", 0, 2)
		time.Sleep(cacheTTL)
		want("b", 0)
		want("a", 0, 4) // never the answer for b, which was under way
	})
}
