package fork

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"sbx/internal/agent/headless"
)

// A fakeFork takes the place of a fork, on synctest's clock.
type fakeFork struct {
	*counters
	takes   time.Duration
	needs   headless.USD
	silent  bool // it reports no cost
	allowed headless.USD
	skipped string
}

type counters struct {
	sync.Mutex
	active, peak int
	spent        micros
}

func (s *fakeFork) skip(reason string) { s.skipped = reason }

func (s *fakeFork) run(_ context.Context, allowance headless.USD) *headless.USD {
	s.allowed = allowance
	cost := s.needs
	if allowance > 0 {
		cost = min(cost, allowance)
	}
	s.Lock()
	s.active++
	s.peak, s.spent = max(s.peak, s.active), s.spent+toMicros(cost)
	s.Unlock()
	time.Sleep(s.takes)
	s.Lock()
	defer s.Unlock()
	s.active--
	if s.silent {
		return nil
	}
	return &cost
}

func fakeForks(n int, like fakeFork) (all []*fakeFork) {
	like.counters, like.takes = new(counters), time.Second
	for range n {
		s := like
		all = append(all, &s)
	}
	return all
}

func TestAllowances(t *testing.T) {
	for name, c := range map[string]struct {
		total, each headless.USD
		parallel    int
		like        fakeFork
		want        []headless.USD // 0: skipped
	}{
		"no total":                   {0, 2, 2, fakeFork{needs: 9}, []headless.USD{2, 2, 2}},
		"even shares":                {3, 0, 3, fakeFork{needs: 9}, []headless.USD{1, 1, 1}},
		"the last gets what is left": {5, 2, 4, fakeFork{needs: 9}, []headless.USD{2, 2, 1, 0}},
		"savings are passed on":      {3, 2, 3, fakeFork{needs: .5}, []headless.USD{2, 2, 2}},
		"unknown counts in full":     {3, 2, 3, fakeFork{needs: .5, silent: true}, []headless.USD{2, 1, 0}},
		"less than a cent":           {.0001, 0, 2, fakeFork{needs: 9}, []headless.USD{.0001, 0}},
	} {
		synctest.Test(t, func(t *testing.T) {
			all := fakeForks(len(c.want), c.like)
			schedule(t.Context(), all, c.parallel, &budget{total: toMicros(c.total), each: toMicros(c.each)})
			var got []headless.USD
			for _, s := range all {
				got = append(got, s.allowed)
				if (s.allowed == 0) != strings.Contains(s.skipped, "budget") {
					t.Errorf("%s: allowed %v, skipped %q", name, s.allowed, s.skipped)
				}
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("%s: got %v, want %v", name, got, c.want)
			}
		})
	}
}

func TestTheTotalBudgetHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		random := rand.New(rand.NewPCG(1, 2))
		for round := range 300 {
			all := fakeForks(1+random.IntN(20), fakeFork{})
			for _, s := range all {
				s.takes, s.needs, s.silent = time.Duration(1+random.IntN(99)), headless.USD(random.Float64()), random.IntN(4) == 0
			}
			parallel, p := 1+random.IntN(8), budget{total: 1 + micros(random.IntN(5e6)), each: micros(random.IntN(3)) * 30 * cent}
			schedule(t.Context(), all, parallel, &p)
			if l := all[0].counters; l.spent > p.total || l.peak > parallel || l.peak == 0 || p.reserved != 0 {
				t.Fatalf("round %d: spent %d, %d of %d at once, purse %+v", round, l.spent, l.peak, parallel, p)
			}
		}
	})
}

func TestNothingStartsAfterAStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
		defer cancel()
		all := fakeForks(9, fakeFork{})
		schedule(ctx, all, 3, &budget{})
		for i, s := range all {
			if strings.Contains(s.skipped, "stopped") != (i >= 6) {
				t.Errorf("job %d: skipped %q", i, s.skipped)
			}
		}
		if l := all[0].counters; l.peak != 3 || l.active != 0 {
			t.Errorf("%d ran at once, and %d still run", l.peak, l.active)
		}
	})
}

func TestDefaultParallel(t *testing.T) {
	const v2, v1, gib = "sys/fs/cgroup/", "sys/fs/cgroup/memory/", "1073741824\n"
	for name, c := range map[string]struct {
		files map[string]string
		limit int64
		want  int
	}{
		"the machine":     {nil, 0, 16},
		"a limit on each": {nil, 2 << 30, 4},
		"at least one":    {nil, 16 << 30, 1},
		"a parent's limit": {map[string]string{
			"proc/self/cgroup": "0::/a/b\n", v2 + "a/b/memory.max": "max\n", v2 + "a/memory.max": "3221225472\n",
			v2 + "a/memory.current": "2147483648\n", v2 + "a/memory.stat": "anon 1\ninactive_file " + gib,
		}, 0, 4},
		"a container on version 1": {map[string]string{"proc/self/cgroup": "4:memory:/docker/x\n", v1 + "memory.limit_in_bytes": gib}, 0, 2},
	} {
		root := fstest.MapFS{"proc/meminfo": {Data: []byte("MemTotal: 99999999 kB\nMemAvailable:    8388608 kB\n")}}
		for file, text := range c.files {
			root[file] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := defaultParallel(root, c.limit); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
