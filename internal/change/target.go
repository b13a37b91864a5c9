package change

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"time"

	"github.com/amend/amend/internal/owner"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/secret"
	"github.com/amend/amend/internal/workload"
)

// TargetIDPrefix starts the id of every target.
const TargetIDPrefix = "tgt_"

// A Target is a workload with what Amend knows of it.
type Target struct {
	remote.Target
	ID string
	// Missing is true when the platform last said that it does not exist, or may not be read.
	Missing   bool
	Sensitive secret.SensitiveNames
	Notes     remote.Notes
	// Owner is what deployed it when it was last listed, by tool and name, or nil.
	Owner *owner.Owner
	// Images are its containers' when it was last seen, and Managed the paths of the keys that Amend's Terraform provider has set.
	Images, Managed []string
	// Unfinished counts its changes that are queued or running.
	Unfinished int
	// Paused is the target's own pause. AllPaused is that of all targets, and is known for the target of a change or a lease.
	Paused, AllPaused bool
	// Writing is true while some of its changes are in an open batch, and Undoing while that is being rolled back.
	Writing, Undoing bool
	// Bulk is true when they all belong to rollouts.
	Bulk bool
	// WaitingFor says what holds them up, if anything.
	WaitingFor string
	// Newest is the newest that it is known to have been.
	Newest remote.Watermark
	// KnownETag is that of its newest recorded state, and is empty until it has been seen.
	KnownETag string
	// Unobserved is true when a change has ended since that state.
	Unobserved bool
}

// NewTarget returns t as it is before anything is stored about it. The id comes
// from the key, so a target has the same one before and after.
func NewTarget(t remote.Target) Target {
	sum := sha256.Sum256([]byte(t.Key))
	return Target{Target: t, ID: TargetIDPrefix + hex.EncodeToString(sum[:12])}
}

// WritingPaused reports whether either pause holds the target.
func (t Target) WritingPaused() bool { return t.Paused || t.AllPaused }

// Shows reports whether a step of a change that has not been made is to be shown.
// Leaving out a masked value that would stay the same would confirm a guess.
func (t Target) Shows(step workload.Edit) bool {
	return step.Changed() || t.Sensitive.Hides(step.After)
}

// A Drift is one outside edit. The fields with JSON names are stored under them.
type Drift struct {
	ID     int64           `json:"-"`
	Target Target          `json:"-"`
	SeenAt time.Time       `json:"-"`
	Edits  []workload.Edit `json:"edits"`
	By     string          `json:"by,omitzero"`
	// Undoes lists the changes whose edits it replaced.
	Undoes []string `json:"undoes,omitempty"`
}

// A Deploy is a change to a target's images, which Amend never makes itself.
type Deploy struct {
	Target        Target
	By            string
	Before, After []string
}

// IsTerraforms reports whether the request comes from a resource of Amend's provider.
func (r Request) IsTerraforms() bool { return r.Labels["source"] == "terraform" }

// ManagedWarnings warns of the edits that such a resource will take back.
func (r Request) ManagedWarnings(t Target, edits []workload.Edit) (warnings []workload.Warning) {
	for _, e := range edits {
		bare := workload.Key{Kind: e.Key.Kind, Name: e.Key.Name} // a resource need not name the only container
		if !r.IsTerraforms() && r.Reverts == "" && (slices.Contains(t.Managed, e.Key.Path()) || slices.Contains(t.Managed, bare.Path())) {
			warnings = append(warnings, workload.Warning{Code: "terraform_resource",
				Detail: e.Key.String() + " belongs to a resource of Amend's Terraform provider, whose next apply will set it back; make the edit in the Terraform code too"})
		}
	}
	return warnings
}
