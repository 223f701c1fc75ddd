package last

import (
	"fmt"
	"slices"

	"sbx/internal/config"
	"sbx/internal/flow"
	"sbx/internal/hint"
)

// Flow returns the flow that id names.
func Flow(paths config.Paths, id flow.ID, to Intent) (flow.Record, error) {
	r, err := flow.Get(paths, id)
	if err != nil || id != flow.Last {
		return r, err
	}
	switch own, err := flow.InProject(paths, "."); {
	case err != nil:
		return r, err
	case len(own) > 0 && to == ToChange:
		return own[0], checkNotSuperseded("flow", string(own[0].ID), own[0].Dir)
	case len(own) > 0:
		return own[0], nil
	case to == ToChange:
		return r, errOtherProject("flow", string(r.ID), r.Target, "flow show")
	}
	return r, nil
}

// ConfirmFlow fails if the user, who called r `last`, may have meant another flow
// of the project.
func ConfirmFlow(paths config.Paths, r flow.Record, maybeMeant func(flow.Record) bool) error {
	own, err := flow.InProject(paths, ".")
	for _, other := range own {
		if other.ID != r.ID && maybeMeant(other) {
			return hint.With(fmt.Errorf("`last` is now flow %s, which may have started after you read flow %s", r.ID, other.ID),
				fmt.Sprintf("name the flow by its ID; `sbx flow show %s` shows the new one", r.ID))
		}
	}
	return err
}

// NoteFlowStart must follow each try to start a flow, which made the flow id or none.
func NoteFlowStart(paths config.Paths, id flow.ID) error {
	own, _ := flow.InProject(paths, ".") // Flow fails on the same error
	if len(own) == 0 || slices.ContainsFunc(own, func(r flow.Record) bool { return r.ID == id }) {
		return nil
	}
	return supersede(own[0].Dir)
}
