package engine

import (
	"context"
	"runtime/debug"
	"strings"
	"time"

	"github.com/amend/amend/internal/batch"
	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/secret"
	"github.com/amend/amend/internal/workload"
)

const (
	// evidenceTimeout bounds a search for evidence.
	evidenceTimeout = 5 * time.Second
	// maxEvidenceBytes bounds each piece.
	maxEvidenceBytes = 3500
)

// gather searches for evidence and keeps it. When the action's patience is up, the search goes on alone. It returns a warning if it is known to have failed.
func (v *visit) gather(ctx context.Context, a batch.Gather) []workload.Warning {
	witness, ok := v.snapshot.(platform.Witness)
	if !ok {
		return nil
	}
	ctx = platform.WithReservation(context.WithoutCancel(ctx), &platform.Reservation{})
	secrets, targetID, done := v.facts.Secrets(), v.lease.Target.ID, make(chan []workload.Warning, 1)
	v.running.Go(func() {
		defer func() {
			if cause := recover(); cause != nil {
				v.log.Error("a search for evidence panicked", "cause", cause, "stack", string(debug.Stack()))
			}
		}()
		ctx, release := v.opts.Memory.Open(ctx) // it may outlast the visit
		defer release()
		searchCtx, cancel := context.WithTimeout(ctx, evidenceTimeout)
		defer cancel()
		evidence, err := witness.Evidence(searchCtx)
		if saveErr := v.store.SaveEvidence(ctx, targetID, a.ChangeIDs, fitToKeep(evidence, secrets)); saveErr != nil {
			v.log.Warn("evidence could not be kept", "error", saveErr)
		}
		var warnings []workload.Warning
		if err != nil {
			warnings = []workload.Warning{{Code: remote.CodeEvidenceNotRead, Detail: "the workload's logs and events could not all be read: " + secret.Scrub(err.Error(), secrets)}}
			v.log.Info(warnings[0].Detail)
		}
		done <- warnings
	})
	select {
	case warnings := <-done:
		return warnings
	case <-time.After(a.Patience):
		return nil
	}
}

// fitToKeep returns the last whole lines of each piece, without the secrets that are known.
func fitToKeep(found []remote.Evidence, secrets []string) (kept []remote.Evidence) {
	for _, e := range found {
		text := strings.TrimSpace(e.Text)
		for len(text) > maxEvidenceBytes && strings.Contains(text, "\n") {
			_, text, _ = strings.Cut(text, "\n")
		}
		if text != "" {
			kept = append(kept, remote.Evidence{Source: e.Source, Text: secret.Scrub(text, secrets)})
		}
	}
	return kept
}
