package rollout

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/amend/amend/internal/change"
)

// MaxTargets is the most that one rollout can have.
const MaxTargets = 5000

// A Size is a number of targets, or a share of them.
type Size struct {
	Count   int     `json:"count,omitzero"`
	Percent float64 `json:"percent,omitzero"`
}

// DefaultWaves are one target, then a quarter, then the rest.
var DefaultWaves = []Size{{Count: 1}, {Percent: 25}, {Percent: 100}}

// ParseSize reads "3" or "25%".
func ParseSize(text string) (Size, error) {
	number, isShare := strings.CutSuffix(strings.TrimSpace(text), "%")
	if count, err := strconv.ParseUint(number, 10, 31); err == nil && !isShare {
		return Size{Count: int(count)}, nil
	}
	if percent, err := strconv.ParseFloat(number, 64); err == nil && isShare && percent >= 0 && percent <= 100 {
		return Size{Percent: percent}, nil
	}
	return Size{}, errors.New(`give a number of targets, or a share up to "100%"`)
}

func (s Size) of(total int) float64 { return float64(s.Count) + s.Percent*float64(total)/100 }

// AtMost returns the size among total targets, rounded down.
func (s Size) AtMost(total int) int { return int(s.of(total)) }

// Split returns how many of total targets each wave has. A share is of the total,
// rounded up, and the last size repeats until none is left.
func Split(total int, sizes []Size) (waves []int) {
	for left := total; left > 0; left -= waves[len(waves)-1] {
		size := sizes[min(len(waves), len(sizes)-1)]
		waves = append(waves, min(max(int(math.Ceil(size.of(total))), 1), left))
	}
	return waves
}

// New returns a rollout of members, in order, and gives each its wave. Each group has waves of its own.
func New(req Request, approval change.Approval, members []Member, sizes []Size) Rollout {
	r := Rollout{Request: req, State: req.Change.Approved(Running), Progress: Progress{Approval: approval}}
	if !approval.Granted() {
		r.State = change.AwaitingApproval
	}
	for len(members) > 0 {
		group, count := members[0].Group, 0
		for count < len(members) && members[count].Group == group {
			count++
		}
		for _, size := range Split(count, sizes) {
			for j := range size {
				members[j].Wave, r.Lanes = len(r.Waves)+1, append(r.Lanes, members[j].Lane)
			}
			r.Waves, members = append(r.Waves, Wave{Size: size, Group: group}), members[size:]
		}
	}
	r.Lanes = slices.Compact(slices.Sorted(slices.Values(r.Lanes)))
	return r
}
