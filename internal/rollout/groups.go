package rollout

import (
	"fmt"
	"slices"
	"strings"

	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// A WaveBy orders a rollout's targets in groups, by the value of a tag or a label.
type WaveBy struct {
	Tag   string   `json:"tag,omitzero"`
	Label string   `json:"label,omitzero"`
	Order []string `json:"order"`
	// WaitSeconds is the time between one group's end and the next one's start.
	WaitSeconds int `json:"waitSeconds,omitzero"`
}

// GroupOf returns a target's value, or "".
func (by WaveBy) GroupOf(state remote.State) string {
	if value, _ := state.Tag(by.Tag); value != "" {
		return value
	}
	return state.Labels[by.Label]
}

// Sort puts members in the order of their groups. It fails if any has no place there.
func (by WaveBy) Sort(members []Member) error {
	var unplaced []string
	for _, m := range members {
		if m.Group == "" {
			unplaced = append(unplaced, m.Target.Name+" has none")
		} else if !slices.Contains(by.Order, m.Group) {
			unplaced = append(unplaced, fmt.Sprintf("%s has %q", m.Target.Name, m.Group))
		}
	}
	if unplaced != nil {
		return fmt.Errorf("the order is %s, and %d of the targets have no place in it: %s. Add to the order, or leave them out",
			workload.List(by.Order), len(unplaced), strings.Join(unplaced[:min(len(unplaced), 10)], ", "))
	}
	slices.SortStableFunc(members, func(a, b Member) int { return slices.Index(by.Order, a.Group) - slices.Index(by.Order, b.Group) })
	return nil
}
