package allowlists

import "strings"

// A glob is a decoded path pattern, with wildcardMarks for its stars.
type glob string

func compileGlob(pattern string) glob {
	return glob(decodePath(strings.ReplaceAll(pattern, "*", wildcardMark)))
}

// A reading is one way in which some servers interpret a decoded path.
type reading func(string) string

var readings = [...]reading{
	func(s string) string { return s },
	splitAtMarks,
	dropParameters,
	func(s string) string { return dropParameters(splitAtMarks(s)) },
	func(s string) string { return splitAtMarks(dropParameters(s)) },
}

// splitAtMarks takes an encoded slash for a slash.
func splitAtMarks(s string) string { return singleSlashes(strings.ReplaceAll(s, slashMark, "/")) }

// dropParameters ends each segment at its semicolon, as Java's servers do.
func dropParameters(s string) string {
	if !strings.Contains(s, ";") {
		return s
	}
	segments := strings.Split(s, "/")
	for i, segment := range segments {
		segments[i], _, _ = strings.Cut(segment, ";")
	}
	return singleSlashes(strings.Join(segments, "/"))
}

func singleSlashes(s string) string {
	for strings.Contains(s, "//") {
		s = strings.ReplaceAll(s, "//", "/")
	}
	return s
}

// foldCase goes through upper case for the sake of letters such as the long s.
func foldCase(s string) string { return strings.ToLower(strings.ToUpper(s)) }

// matchPath reports whether a glob covers a path. Both have been through the same reading.
func matchPath(pattern, path string) bool {
	for pattern != wildcardMark {
		want, patternRest, patternGoesOn := strings.Cut(pattern, "/")
		got, pathRest, pathGoesOn := strings.Cut(path, "/")
		if patternGoesOn != pathGoesOn || !matchSegment(want, got) {
			return false
		}
		if !patternGoesOn {
			break
		}
		pattern, path = patternRest, pathRest
	}
	return true
}

// matchLoosely is matchPath without regard to a final slash.
func matchLoosely(pattern, path string) bool {
	path = strings.TrimSuffix(path, "/")
	return matchPath(pattern, path) || matchPath(pattern, path+"/")
}

// matchSegment never backtracks: the first place that fits a piece is the best.
func matchSegment(pattern, segment string) bool {
	piece, pattern, starred := strings.Cut(pattern, wildcardMark)
	if !starred {
		return piece == segment
	}
	segment, ok := strings.CutPrefix(segment, piece)
	for ok {
		if piece, pattern, starred = strings.Cut(pattern, wildcardMark); !starred {
			return strings.HasSuffix(segment, piece)
		}
		_, segment, ok = strings.Cut(segment, piece)
	}
	return false
}
