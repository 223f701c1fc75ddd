package apply

import (
	"reflect"
	"strings"
	"testing"
)

func TestStoredFieldsKeepTheirNames(t *testing.T) {
	for stored, want := range map[reflect.Type]string{
		reflect.TypeFor[header]():       "ID Root Apart RootMode RootTime",
		reflect.TypeFor[journal]():      "Changes Made Names Before After Restored Watched",
		reflect.TypeFor[record]():       "Root History Made Times Folder",
		reflect.TypeOf(record{}.Folder): "Inode Born",
		reflect.TypeFor[change]():       "From To Was Mode Home",
		reflect.TypeFor[fingerprint]():  "Mode Size Modified Sum Index",
	} {
		for name := range strings.FieldsSeq(want) {
			if _, ok := stored.FieldByName(name); !ok {
				t.Errorf("%v has lost its field %s", stored, name)
			}
		}
	}
}
