package stage

import (
	"reflect"
	"strings"
	"testing"
)

func TestStoredFieldsKeepTheirNames(t *testing.T) {
	for stored, want := range map[reflect.Type]string{
		reflect.TypeFor[record]():        "Version Kind Project Began Tree Indexes",
		reflect.TypeOf(record{}.Project): "Root Hidden Protected",
		reflect.TypeFor[node]():          "Mode Size Modified Changed Target Content Children Pinned Staged StagedChanged",
		reflect.TypeFor[item]():          "Depth Name Node",
		reflect.TypeOf(node{}.Staged):    "Inode Born",
	} {
		for name := range strings.FieldsSeq(want) {
			if _, ok := stored.FieldByName(name); !ok {
				t.Errorf("%v has lost its field %s", stored, name)
			}
		}
	}
}
