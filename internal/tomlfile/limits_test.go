package tomlfile

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func numbered(format string, n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

// openings are valid lines whose quotes and brackets must not confuse the count.
var openings = []string{
	"", `s = "\"[{#"`, `s = 'c:\'`, `s = """a""""`, `s = '''\'''`, `s = """\""" ' """`, `s = ""`, `# it's "[`, `s = [1.5, [], {}] # '`, "[[t]]",
}

func TestCostlyShapesAreRefused(t *testing.T) {
	long := strings.Repeat("n", 20_000)
	for name, text := range map[string]string{
		"inline tables":     "a = " + strings.Repeat("{a=", 100),
		"arrays":            "a = " + strings.Repeat("[", 100),
		"both":              "a = " + strings.Repeat("[1, {b=2, a=", 50),
		"dotted key":        strings.Repeat(`a."b".`, 50) + "a = 1",
		"dotted inline key": "a = " + strings.Repeat("{a.a.a.a.a.a.a.a.a.a=", 10),
		"table name":        "[" + strings.Repeat("a.", 100) + "a]",
		"array name":        "[[" + strings.Repeat("a.", 100) + "a]]",
		"long table name":   "['" + long + "']\n" + numbered("k%d=1\n", 1000),
		"long inline name":  long + " = {" + numbered("k%d=1,", 1000) + "}",
	} {
		for _, opening := range openings {
			_, err := Decode(opening + "\n" + text)
			if syntax, ok := errors.AsType[*SyntaxError](err); !ok || syntax.Message != TooDeep || syntax.Line < 2 {
				t.Errorf("%s after %q: got %.200v", name, opening, err)
			}
		}
	}
}

func TestOrdinaryShapesAreRead(t *testing.T) {
	brackets := strings.Repeat("[{a.", 100)
	for _, text := range append([]string{
		"a = '" + brackets + "' # " + brackets,
		"a = \"\"\"\n" + brackets + "\n\"\"\"",
		"'" + brackets + "' = 1",
		"a = [" + numbered("%d.5, ", 1000) + "]",
		"a = [\n" + numbered("{ host = 'h%d', paths = ['/'] },\n", 1000) + "]",
		numbered("[[stage]]\nschema.properties.p%d.type = 'string'\n", 1000),
		numbered("[projects.'/"+strings.Repeat("d", 4000)+"%d']\ntrust_level = 'trusted'\n", 100),
	}, openings...) {
		if _, err := Decode(text); err != nil {
			t.Errorf("%.80q: %.200v", text, err)
		}
	}
}
