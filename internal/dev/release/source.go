package main

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A source is the checkout that a release is built from.
type source struct {
	dir        string
	version    string    // as in 1.2.0, 1.2.0-rc.1 or 1.2.0+git20260131120000.0123456789ab
	time       time.Time // of the commit; every packed file gets it
	maintainer string    // the commit's committer
}

// releaseTag admits only what is also valid in a file name and a Debian version.
var releaseTag = regexp.MustCompile(`^v\d+\.\d+\.\d+(-[0-9A-Za-z.]+)?$`)

func readSource(dir string) (source, error) {
	head, err := output(dir, "git", "log", "-1", "--no-show-signature", "--format=%H%n%ct%n%cn <%ce>")
	if err != nil {
		return source{}, err
	}
	commit, rest, _ := strings.Cut(strings.TrimSpace(head), "\n")
	stamp, committer, _ := strings.Cut(rest, "\n")
	seconds, err := strconv.ParseInt(stamp, 10, 64)
	if err != nil {
		return source{}, fmt.Errorf("the time of commit %s: %w", commit, err)
	}
	src := source{dir: dir, time: time.Unix(seconds, 0).UTC(), maintainer: committer}

	tag, err := highestTag(dir, "--merged")
	if err != nil {
		return source{}, err
	}
	own, err := highestTag(dir, "--points-at")
	if err != nil {
		return source{}, err
	}
	changes, err := output(dir, "git", "status", "--porcelain", "--untracked-files=normal")
	if err != nil {
		return source{}, err
	}
	src.version = strings.TrimPrefix(tag, "v")
	if own != tag || tag == untagged || changes != "" {
		src.version += fmt.Sprintf("+git%s.%.12s", src.time.Format("20060102150405"), commit)
	}
	if changes != "" {
		src.version += ".dirty"
	}
	return src, nil
}

const untagged = "v0.0.0"

// highestTag returns the highest release among the tags that stand in that
// relation to HEAD.
func highestTag(dir, relation string) (string, error) {
	tags, err := output(dir, "git", "-c", "versionsort.suffix=-", "tag", "--sort=-version:refname", relation, "HEAD")
	for tag := range strings.FieldsSeq(tags) {
		if releaseTag.MatchString(tag) {
			return tag, nil
		}
	}
	return untagged, err
}

// debianVersion sorts a pre-release before its release, which takes a tilde.
func (s source) debianVersion() string {
	return strings.Replace(s.version, "-", "~", 1)
}
