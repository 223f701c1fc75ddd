package handoff

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"sbx/internal/text/textfile"
)

const (
	maxSchema   = 64 << 10 // it travels as one argument of a command
	maxDocument = 1 << 20
	maxNodes    = 20_000 // in a schema with its references written out
	maxNesting  = 64
)

// BundleSchema describes what a scout found. sbx only passes that on, so it has no type.
func BundleSchema() json.RawMessage {
	return json.RawMessage(`{"type":"object","additionalProperties":false,"required":["files","summary"],"properties":{` +
		`"files":{"type":"array","items":{"type":"object","additionalProperties":false,"required":["path","summary"],` +
		`"properties":{"path":{"type":"string"},"summary":{"type":"string"}}}},` +
		`"summary":{"type":"string"},` +
		`"constraints":` + stringList + `}}`)
}

// PlanSchema describes a Plan. Plan.Check has the rules that depend on the flow.
func PlanSchema() json.RawMessage {
	return json.RawMessage(`{"type":"object","additionalProperties":false,"required":["objective","steps"],"properties":{` +
		`"objective":{"type":"string"},` +
		`"steps":{"type":"array","items":{"type":"object","additionalProperties":false,"required":["id","sandbox","action"],"properties":{` +
		`"id":{"type":"string"},` +
		`"sandbox":{"type":"string","enum":["repo","lab","data_room"]},` +
		`"action":{"type":"string","enum":["edit","command"]},` +
		`"targets":` + stringList + `,` +
		`"instructions":{"type":"string"},` +
		`"command":{"type":"string"},` +
		`"on_fail":{"type":"string","enum":["stop","continue","revise"]}}}},` +
		`"review_gates":` + stringList + `}}`)
}

// VerdictSchema describes a Verdict.
func VerdictSchema() json.RawMessage {
	return json.RawMessage(`{"type":"object","additionalProperties":false,"required":["pass","summary"],"properties":{` +
		`"pass":{"type":"boolean"},` +
		`"warnings":` + stringList + `,` +
		`"revisions":` + stringList + `,` +
		`"summary":{"type":"string"}}}`)
}

const stringList = `{"type":"array","items":{"type":"string"}}`

// CheckSchema reports why a stage cannot use the schema, or nil.
func CheckSchema(schema json.RawMessage) error {
	_, err := compile(schema)
	return err
}

// Validate reports how the document departs from the schema, or nil.
func Validate(schema, document json.RawMessage) error {
	compiled, err := compile(schema)
	if err != nil {
		return err
	}
	if len(document) > maxDocument {
		return fmt.Errorf("the hand-off is larger than %d bytes", maxDocument)
	}
	if err := textfile.CheckJSONDepth(document); err != nil {
		return fmt.Errorf("the hand-off cannot be used: %w", err)
	}
	var value any
	if err := json.Unmarshal(document, &value); err != nil {
		return fmt.Errorf("the hand-off is not JSON: %w", err)
	}
	if err := compiled.Validate(value); err != nil {
		// The library quotes whole values, so its message is cut.
		return fmt.Errorf("the hand-off does not fit its schema: %.1000s", strings.TrimPrefix(err.Error(), "validating root: "))
	}
	return nil
}

func compile(text json.RawMessage) (*jsonschema.Resolved, error) {
	if len(text) > maxSchema {
		return nil, fmt.Errorf("the schema is larger than %d bytes", maxSchema)
	}
	var schema jsonschema.Schema
	var root map[string]any
	if err := json.Unmarshal(text, &root); err != nil {
		return nil, fmt.Errorf("the schema is not a JSON object: %w", err)
	}
	if err := (&walker{root: root}).walk(root, 0); err != nil {
		return nil, err
	}
	// Encoding it again drops repeated keys, so the library reads what was walked.
	text, err := json.Marshal(root)
	if err == nil {
		err = json.Unmarshal(text, &schema)
	}
	if err != nil {
		return nil, fmt.Errorf("the schema is not valid: %w", err)
	}
	if schema.Type != "object" {
		return nil, errors.New(`the schema needs "type": "object" at its top`)
	}
	if !slices.Contains([]string{"", "http://json-schema.org/draft-07/schema#", "https://json-schema.org/draft/2020-12/schema"}, schema.Schema) {
		return nil, fmt.Errorf(`the schema's version %q is unknown: leave out "$schema"`, schema.Schema)
	}
	compiled, err := schema.Resolve(nil) // without a loader, nothing is fetched
	if err != nil {
		return nil, fmt.Errorf("the schema is not valid: %w", err)
	}
	return compiled, nil
}

// A walker finds errors that the library accepts: misspelt types, and references
// that would make it loop.
type walker struct {
	root  map[string]any
	nodes int
}

func (w *walker) walk(node any, depth int) error {
	if w.nodes++; w.nodes > maxNodes || depth > maxNesting {
		return errors.New("the schema refers to itself or is nested too deeply")
	}
	var children []any
	switch node := node.(type) {
	case []any:
		children = node
	case map[string]any:
		for key, child := range node {
			if text, ok := child.(string); ok {
				var err error
				if child, err = w.follow(key, text); err != nil {
					return err
				}
			}
			children = append(children, child)
		}
	}
	for _, child := range children {
		if err := w.walk(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// follow checks a keyword with a text for its value, and returns what it refers to.
func (w *walker) follow(key, text string) (target any, err error) {
	switch strings.ToLower(key) { // as encoding/json does
	case "type":
		if !slices.Contains([]string{"object", "array", "string", "number", "integer", "boolean", "null"}, text) {
			err = fmt.Errorf("the schema has the unknown type %q", text)
		}
	case "$id", "$dynamicref":
		err = fmt.Errorf("the schema may not use %q", key)
	case "$ref":
		for _, section := range []string{"$defs", "definitions"} {
			defs, _ := w.root[section].(map[string]any)
			if name, ok := strings.CutPrefix(text, "#/"+section+"/"); ok && !strings.ContainsAny(name, "/~%") {
				target = defs[name]
			}
		}
		if target == nil {
			err = fmt.Errorf(`the schema refers to %q: only its own "#/$defs/NAME" can be used`, text)
		}
	}
	return target, err
}
