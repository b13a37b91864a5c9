package change

import (
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

// Shown is a setting as a caller may see it. It is the only form in which one leaves the server.
type Shown struct {
	// Value is nil for a reference, a probe and a masked variable.
	Value     *string
	SecretRef string
	// Probe has its secret parts redacted when Masked.
	Probe       *workload.Probe
	Masked      bool
	Fingerprint string
}

// Show masks a setting of a target if it is a secret.
func (s *Service) Show(t store.Target, setting workload.Setting) Shown {
	if t.Marks.Hides(&setting) {
		shown := Shown{Masked: true, Fingerprint: s.store.Fingerprint(t.ID, setting)}
		if setting.Probe != nil {
			shown.Probe = t.Marks.Redact(&setting)
		}
		return shown
	}
	if text, ok := setting.Literal(); ok {
		return Shown{Value: &text}
	}
	return Shown{SecretRef: setting.SecretRef, Probe: setting.Probe}
}
