package plan

import (
	"cmp"
	"io/fs"
	"maps"
	"os"
	"slices"

	"sbx/internal/text/units"
)

// Totals measure a plan. A plan's record stores them, so their JSON names must not
// change.
type Totals struct {
	Operations int   `json:"Operations"`
	Deletions  int   `json:"Deletions"` // files and links deleted or overwritten, also inside a directory
	Bytes      int64 `json:"Bytes"`     // written or copied
	Backup     int64 `json:"Backup"`    // bytes deleted or overwritten
}

// A Policy says what a plan may do. Its paths are relative to the root.
type Policy struct {
	Caps           Totals   // a zero means no limit, and Backup has none
	KeepTopFolders bool     // nothing is moved or copied out of its top-level directory
	Hidden         []string // never read or touched, even along with a directory
	Protected      []string // beyond those of IsProtected
	Blobs          string   // the directory of blobs; "" refuses them

	// IsProgram, if it is not nil, accepts the absolute targets that a link in a
	// directory named bin may have, as Python's has in a virtual environment.
	IsProgram func(target string) bool

	// Verbatim is for a plan that sbx has made to put back what a snapshot holds. It
	// may name protected paths, make any link, set any mode, and work in a
	// read-only directory of the user's.
	Verbatim bool

	// If Base is not nil, each of its stamps must still hold, and it must have one
	// for all that the plan deletes or overwrites.
	Base Base
}

// A Report is the outcome of a dry run. If it has Problems, the rest describes
// only a part of the plan, and must not be applied.
type Report struct {
	Steps    []Step
	Effects  []Effect // one for each operation
	Base     Base
	Totals   Totals
	Problems Problems

	// Conflicts are the paths that are no longer as the policy's Base has them.
	Conflicts []string

	// Repositories are the directories below the root that hold a .git and that a path
	// of the plan leads into, as they are named in the real tree.
	Repositories []string
}

// An Effect is what a reviewer needs to know of an operation beyond its text.
type Effect struct {
	Was       fs.FileMode // the type and mode of what it copies, moves, deletes or gives a mode
	Source    string      // where that is in the real tree; "" if the plan made it
	Replaces  string      // where what it overwrites is in the real tree, if anywhere
	Deletions int
	Bytes     int64
	Carries   string // the first protected path that goes along with a directory, if any
}

type checker struct {
	*tree
	Report
	policy Policy
	user   uint32

	hidden, protected *pathSet
	pinning           *pathSet // the protected paths that no directory may take along

	current int     // the number of the operation being checked
	placed  []*node // new links and all that was moved, to be looked at in the end
	gitLike map[*node]int
}

// Check is the dry run: it tries the operations in order on a model of root,
// and reads only the parts of the real tree that they reach. An operation with a
// problem is left out, and the rest are still checked.
func Check(root *os.Root, p *Plan, policy Policy) Report {
	c := &checker{
		Report:    Report{Base: Base{}, Effects: make([]Effect, len(p.Operations)), Totals: Totals{Operations: len(p.Operations)}},
		policy:    policy,
		user:      uint32(os.Geteuid()),
		hidden:    newPathSet(policy.Hidden),
		protected: newPathSet(policy.Protected),
		pinning:   newPathSet(slices.DeleteFunc(slices.Clone(policy.Protected), func(at string) bool { return !PinsParents(at) })),
		gitLike:   map[*node]int{},
	}
	var err error
	if c.tree, err = newTree(root); err == nil && InGit(root.Name()) && !policy.Verbatim {
		err = fault("use the work tree as the root", "the root lies in a .git folder")
	}
	if err != nil {
		c.Problems.add(0, err)
		return c.Report
	}
	c.checkBase()
	for i, o := range p.Operations {
		if c.stopped() {
			break
		}
		c.current = i + 1
		c.Problems.add(c.current, c.operate(o))
	}
	if !policy.Verbatim {
		c.checkPlaced()
		c.checkGitLike()
	}
	c.checkCaps()
	slices.SortStableFunc(c.Problems, func(a, b Problem) int { return cmp.Compare(a.Operation, b.Operation) })
	return c.Report
}

// stopped is only ever true after a problem has been reported.
func (c *checker) stopped() bool { return c.work < 0 || c.Problems.full() }

func (c *checker) effect() *Effect { return &c.Effects[c.current-1] }

// StaleHint is the Hint of a Problem that a later edit causes.
const StaleHint = "make the plan again, from the files as they are now"

// checkBase runs while the model is still that of the real tree.
func (c *checker) checkBase() {
	for _, path := range slices.Sorted(maps.Keys(c.policy.Base)) {
		if c.hidden.covers(path) {
			continue
		}
		now, err := c.stampAt(path)
		if then := c.policy.Base[path]; err == nil && !c.unchanged(path, then, now) {
			what := "has changed"
			if !now.Exists {
				what = "has gone"
			} else if !then.Exists {
				what = "has appeared"
			}
			c.Conflicts = append(c.Conflicts, path)
			err = fault(StaleHint, "%s %s since the plan was made", quote(path), what)
		}
		c.Problems.add(0, err)
	}
}

func (c *checker) checkCaps() {
	const advice = "split the plan, or raise the cap under [plan] in config.toml"
	caps, t := c.policy.Caps, c.Totals
	if 0 < caps.Operations && caps.Operations < t.Operations {
		c.Problems.add(0, fault(advice, "the plan has %d operations, and the cap is %d", t.Operations, caps.Operations))
	}
	if 0 < caps.Deletions && caps.Deletions < t.Deletions {
		c.Problems.add(0, fault(advice, "the plan deletes or overwrites %d files, and the cap is %d", t.Deletions, caps.Deletions))
	}
	if 0 < caps.Bytes && caps.Bytes < t.Bytes {
		c.Problems.add(0, fault(advice, "the plan writes %s, and the cap is %s", units.Bytes(t.Bytes), units.Bytes(caps.Bytes)))
	}
}
