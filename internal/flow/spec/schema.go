package spec

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/flow/handoff"
)

// schema reads a JSON Schema: a TOML table, JSON text, or the name of a file
// beside the flow.
func (l *loader) schema(to *json.RawMessage) setter {
	return func(f field) (err error) {
		source := f.value
		switch value := f.value.(type) {
		case map[string]any:
		case string:
			if !strings.HasPrefix(strings.TrimSpace(value), "{") {
				if !filepath.IsLocal(value) {
					return errorWithHint("put the file in the flow's folder, or below it", "the schema %q is not beside the flow", value)
				}
				if value, err = l.read(filepath.Join(filepath.Dir(f.file), value)); err != nil {
					return errorWithHint("give JSON, or the name of a file beside the flow", "schema: %w", err)
				}
			}
			if err := json.Unmarshal([]byte(value), new(json.RawMessage)); err != nil {
				return errorWithHint(`a schema looks like {"type": "object", "required": ["summary"]}`, "the schema is not JSON: %w", err)
			}
			source = json.RawMessage(value)
		default:
			return f.wrongKind(`"FILE.json"`)
		}
		schema, err := json.Marshal(source)
		if err != nil {
			return fmt.Errorf("schema: %w", err)
		}
		if err := handoff.CheckSchema(schema); err != nil {
			return err
		}
		*to = schema
		return nil
	}
}

// checkSchema refuses a schema that lets the role leave out what sbx acts on.
func (r Role) checkSchema(schema json.RawMessage) error {
	if r == Builder {
		return errorWithHint("remove the key: sbx itself records the changes and the log", "a builder has no schema")
	}
	var top struct{ Required []string }
	if err := json.Unmarshal(schema, &top); err != nil {
		return errorWithHint(`start it with {"type": "object"`, "the schema does not describe an object")
	}
	for _, name := range map[Role][]string{Planner: {"objective", "steps"}, Validator: {"pass"}}[r] {
		if !slices.Contains(top.Required, name) {
			return errorWithHint(`add it to "required"`, "sbx acts on a %s's %q, which the schema does not require", r, name)
		}
	}
	return nil
}
