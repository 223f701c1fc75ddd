package importer

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// An actionsFile is a workflow of GitHub Actions, or a composite action.
type actionsFile struct {
	Env      yaml.Node
	Jobs     map[string]actionsJob
	Runs     actionsJob
	expanded int // the bytes that expressions have added
}

type actionsJob struct {
	Env   yaml.Node
	Steps []struct {
		Uses string
		With otherKeys
	}
}

// A hardenedJob is a job whose harden-runner step lists endpoints.
type hardenedJob struct {
	name      string
	inputs    otherKeys
	endpoints []string
}

func (r *reader) readHardenRunner(text string) {
	var file actionsFile
	if !r.parseYAML(text, &file) {
		return
	}
	jobs := file.hardenedJobs("runs", file.Runs)
	for _, name := range slices.Sorted(maps.Keys(file.Jobs)) {
		jobs = append(jobs, file.hardenedJobs(name, file.Jobs[name])...)
	}
	if r.Role == "" { // jobs with the same list need no choice
		jobs = slices.CompactFunc(jobs, func(a, b hardenedJob) bool { return slices.Equal(a.endpoints, b.endpoints) })
	}
	job, err := choose(jobs, func(j hardenedJob) string { return j.name }, r.Role, "job")
	if err != nil {
		r.fail(r.at(0), err)
		return
	}
	for _, key := range slices.Sorted(maps.Keys(job.inputs)) {
		switch input := job.inputs[key]; {
		case key == "egress-policy" && input.Value != "block":
			r.notef(r.at(input.Line), "the policy %.80q let unlisted hosts pass there; sbx denies them, unless a run has --mode learn", input.Value)
		case key != "egress-policy" && key != "allowed-endpoints":
			r.unknownKey(r.at(input.Line), key)
		}
	}
	at := r.at(job.inputs["allowed-endpoints"].Line)
	for _, host := range job.endpoints {
		switch {
		case strings.Contains(host, "$"):
			r.notef(at, "skipped an entry with a ${{ }} expression whose value is not in the file")
		case isProse(host):
			r.notef(at, "skipped %.80q, which is not a host", host)
		case strings.Contains(host, ":"):
			r.add(allow, entry{text: host, at: at})
		default:
			r.add(allow, entry{text: host + ":443", at: at})
		}
	}
}

func (f *actionsFile) hardenedJobs(name string, job actionsJob) (found []hardenedJob) {
	expression := regexp.MustCompile(`(?s)\$\{\{.*?\}\}`)
	for _, step := range job.Steps {
		list := step.With["allowed-endpoints"]
		if !strings.HasPrefix(strings.ToLower(step.Uses), "step-security/harden-runner@") || list.IsZero() {
			continue
		}
		text := expression.ReplaceAllStringFunc(scalar(&list), func(e string) string {
			key, isEnv := strings.CutPrefix(strings.Trim(e, "${} "), "env.")
			value := cmp.Or(valueOf(job.Env, key), valueOf(f.Env, key))
			if f.expanded += len(value); !isEnv || value == "" || f.expanded > maxSize {
				return "$"
			}
			return expression.ReplaceAllLiteralString(value, "$")
		})
		found = append(found, hardenedJob{name, step.With, slices.Sorted(strings.FieldsSeq(text))})
	}
	return found
}

// valueOf returns the text of a mapping's key, or "".
func valueOf(mapping yaml.Node, key string) string {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if pair[0].Value == key {
			return scalar(pair[len(pair)-1])
		}
	}
	return ""
}

func scalar(node *yaml.Node) string { return cmp.Or(node.Alias, node).Value }
