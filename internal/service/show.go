package service

import (
	"slices"
	"strings"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/owner"
	"github.com/amend/amend/internal/secret"
	"github.com/amend/amend/internal/workload"
)

// Shown is a setting as a caller may see it. It is the only form in which one leaves the server.
type Shown struct {
	// Value is nil for a reference, a probe and a masked variable.
	Value     *string
	SecretRef string
	ValueFrom *workload.Source
	// Probe has its secret parts redacted when Masked.
	Probe *workload.Probe
	// KeyVaultURL and Identity are set for a secret that is a reference.
	KeyVaultURL, Identity string
	Masked, Erased        bool
	Fingerprint           string
}

// Show masks a setting of a target if it is a secret.
func (s *Service) Show(t change.Target, setting workload.Setting) Shown {
	if secret := setting.Secret; secret != nil { // it has no fingerprint, by which two could be compared
		return Shown{KeyVaultURL: secret.KeyVaultURL, Identity: secret.Identity, Masked: secret.KeyVaultURL == "", Erased: setting.Erased != nil}
	} else if setting.Erased != nil {
		return Shown{Masked: true, Erased: true, Fingerprint: setting.Erased.Fingerprint, Probe: setting.Probe}
	}
	if t.Sensitive.Hides(&setting) {
		shown := Shown{Masked: true, Fingerprint: s.store.Fingerprint(t.ID, setting)}
		if setting.Probe != nil {
			shown.Probe = t.Sensitive.Redact(&setting)
		}
		return shown
	}
	if text, ok := setting.Literal(); ok {
		return Shown{Value: &text}
	}
	return Shown{SecretRef: setting.SecretRef, ValueFrom: setting.ValueFrom, Probe: setting.Probe}
}

// ShowSearched returns text that a request looks for in values or puts in them, or nil if it is masked. Where the
// request may look inside masked values, any of its text could be a part of one. For a rollout, the target has only marks.
func ShowSearched(by *access.Caller, t change.Target, req change.Request, s *workload.Setting) *string {
	mayBeSecret := req.HidesText && by.Actor.ID != req.Actor.ID && !by.Has(access.Reveal, t.Ref, workload.Key{Kind: workload.KindReplace, Name: s.Name})
	if s.Erased != nil || mayBeSecret || t.Sensitive.Hides(s) {
		return nil
	}
	text, _ := s.Literal()
	return &text
}

// Permanent returns what to give a target's owner so that edits last, with secrets masked.
func Permanent(t change.Target, forecast owner.Forecast, edits []workload.Edit) []owner.Snippet {
	edits = slices.DeleteFunc(slices.Clone(edits), func(e workload.Edit) bool { return e.After != nil && e.After.Erased != nil })
	masked := false
	for i, e := range edits {
		if t.Sensitive.Hides(e.After) {
			edits[i].After, masked = &workload.Setting{Name: e.After.Name, Value: new(secret.Redacted)}, true
			if e.After.Probe != nil {
				edits[i].After = &workload.Setting{Name: e.After.Name, Probe: t.Sensitive.Redact(e.After)}
			}
		}
	}
	snippets := forecast.Snippets(edits)
	for i, s := range snippets {
		if masked && strings.Contains(s.Content, secret.Redacted) {
			snippets[i].Note += " Replace each " + secret.Redacted + ", best with a reference to a Secret."
		}
	}
	return snippets
}
