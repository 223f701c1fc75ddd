package plan

import (
	_ "embed" // for the schema
	"fmt"
	"io/fs"
	"time"

	"sbx/internal/fstree"
)

// version is that of the format. A plan that states none has this one.
const version = "1"

//go:embed plan.schema.json
var schema string

// Schema returns the JSON Schema of a plan.
func Schema() []byte { return []byte(schema) }

// Encode returns the plan as JSON, with an operation on each line. Equal plans
// give equal bytes.
func (p *Plan) Encode() []byte {
	b := appendString([]byte("{\n  \"version\": "+version+",\n  \"root\": "), p.Root)
	b = appendString(append(b, ",\n  \"description\": "...), p.Description)
	b = append(b, ",\n  \"operations\": ["...)
	for i, o := range p.Operations {
		if i > 0 {
			b = append(b, ',')
		}
		b = o.appendJSON(append(b, "\n    "...))
	}
	return append(b, "\n  ]\n}\n"...)
}

func (o Operation) appendJSON(b []byte) []byte {
	text := func(key, value string) { b = appendString(append(b, `, "`+key+`": `...), value) }
	b = appendString(append(b, `{"op": `...), string(o.Op))
	text("path", o.Path)
	if o.To != "" {
		text("to", o.To)
	}
	if o.Blob != "" {
		text("blob", string(o.Blob))
	} else if o.Op == Write {
		text("content", o.Content)
	}
	if o.Mode != nil {
		text("mode", octal(*o.Mode))
	}
	if !o.ModTime.IsZero() {
		text("mtime", o.ModTime.UTC().Format(time.RFC3339Nano))
	}
	if o.Overwrite {
		b = append(b, `, "overwrite": true`...)
	}
	if o.Recursive {
		b = append(b, `, "recursive": true`...)
	}
	return append(b, '}')
}

const (
	setID    = fs.ModeSetuid | fs.ModeSetgid
	modeBits = fs.ModePerm | fs.ModeSticky | setID
)

func octal(mode fs.FileMode) string { return fmt.Sprintf("%04o", fstree.RawMode(mode)) }

func fromOctal(n uint64) fs.FileMode { return fstree.FileMode(uint32(n)) }
