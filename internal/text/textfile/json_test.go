package textfile

import (
	"strings"
	"testing"
)

func TestCheckJSONDepth(t *testing.T) {
	deep := strings.Repeat(`[{"a":`, maxJSONDepth)
	brackets := strings.Repeat("[", 2*maxJSONDepth)
	for _, start := range []string{"", `["\"` + brackets + `\\",`, `// "` + brackets + "\n", `/*/ "` + brackets + "*/", "[" + strings.Repeat("{},", 1000)} {
		if err := CheckJSONDepth([]byte(start)); err != nil {
			t.Errorf("%.20q: %v", start, err)
		}
		if CheckJSONDepth([]byte(start+deep)) == nil {
			t.Errorf("%.20q hides what follows it", start)
		}
	}
}
