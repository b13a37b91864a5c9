package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/store/db"
	"github.com/amend/amend/internal/workload"
)

// endOfTime selects a target's newest state.
var endOfTime = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

// Knows reports whether a read shows what t was last seen as, so that observing it would record nothing.
func (s *Store) Knows(t change.Target, state remote.State) bool {
	return s.KnowsSettings(t, state.Workload) && !state.Modified.After(t.Newest.Modified) && (state.Failed || slices.Equal(t.Images, imagesOf(state)))
}

// KnowsSettings is Knows for its variables, its probes and the names of its secrets alone.
func (s *Store) KnowsSettings(t change.Target, w workload.Workload) bool {
	return !t.Unobserved && t.KnownETag == s.Digest(t.ID, w)
}

// Now returns the time on the database's clock, which all replicas share.
func (s *Store) Now(ctx context.Context) (time.Time, error) { return s.q.Now(ctx) }

// Observe compares a read, begun at the given time on the database's clock, with the target's last known
// state. What Amend's own changes do not explain is recorded as an outside edit.
// A read that crossed a write, or is older than what is known, is passed over.
func (s *Store) Observe(ctx context.Context, t change.Target, state remote.State, began time.Time) error {
	if s.Knows(t, state) {
		return nil
	}
	return s.observe(ctx, t.ID, state, func(row db.LockTargetRow) (time.Time, bool) {
		return began, !began.Before(row.Target.SettledAt)
	})
}

// Observe is the store's, for the read with which a batch was just closed. That
// is current only if nobody has claimed or observed the target since.
func (l *Lease) Observe(ctx context.Context, state remote.State) error {
	return l.store.observe(ctx, l.Target.ID, state, func(row db.LockTargetRow) (time.Time, bool) {
		return row.Target.SettledAt, row.Target.Epoch == l.epoch && row.Target.Unobserved
	})
}

func (s *Store) observe(ctx context.Context, targetID string, state remote.State, current func(db.LockTargetRow) (time.Time, bool)) error {
	state.Workload = state.Workload.WithUnreadSecrets()
	return s.transact(ctx, func(ctx context.Context, q *db.Queries) error {
		row, err := q.LockTarget(ctx, targetID)
		if err != nil {
			return err
		}
		t := targetFrom(row.Target)
		if t.Writing || t.Newest.Outdates(state, row.Now) {
			return nil
		} else if newest := t.Newest.With(state.Modified, row.Now); newest != t.Newest {
			err = q.SetNewest(ctx, targetID, nanoseconds(newest.Modified), newest.At)
		}
		readAt, ok := current(row)
		// A busy target shows what was submitted, which may not stay.
		if err != nil || !ok || state.Busy {
			return err
		} else if err := recordImages(ctx, q, t, state, readAt, row.Now); err != nil || s.KnowsSettings(t, state.Workload) {
			return err
		}
		o := observation{Store: s, q: q, target: t, values: s.newSealer(targetID), state: state, now: row.Now,
			seq: row.Target.KnownSeq, blame: map[workload.Key]db.Blame{}}
		if err := o.record(ctx); err != nil {
			return err
		}
		known := db.SetKnownParams{ID: targetID, KnownEtag: s.Digest(targetID, state.Workload), KnownSeq: o.seq, SettledAt: readAt}
		return errors.Join(q.SetKnown(ctx, known), o.values.save(ctx, q), s.saveEntry(ctx, q, targetID, state, row.Now))
	})
}

// imagesOf returns them as plain text, which a platform may give as JSON.
func imagesOf(state remote.State) (images []string) {
	for _, image := range state.Images {
		images = append(images, strings.Trim(image, `"`))
	}
	return images
}

// recordImages notes a target's images, and a deploy if they are not the first that were seen.
func recordImages(ctx context.Context, q *db.Queries, t change.Target, state remote.State, readAt, now time.Time) error {
	images := imagesOf(state)
	if slices.Equal(t.Images, images) || images == nil || state.Failed { // a write that has failed still shows
		return nil
	} else if err := q.SetImages(ctx, t.ID, images, readAt); err != nil || len(t.Images) == 0 {
		return err
	}
	return q.InsertDeploy(ctx, db.InsertDeployParams{ID: newID("dep_", ulid.Make()), TargetID: t.ID, SeenAt: now, Author: state.ModifiedBy, Before: t.Images, After: images})
}

// An observation is one read being recorded, under its target's lock.
type observation struct {
	*Store
	q      *db.Queries
	target change.Target
	values *sealer
	state  remote.State
	now    time.Time
	seq    int64
	blame  map[workload.Key]db.Blame // the rows to write
}

func (o *observation) record(ctx context.Context) error {
	live := o.state.Workload
	known, since, err := o.stateAt(ctx, o.q, o.target.ID, endOfTime)
	if errors.Is(err, ErrNotFound) {
		return o.saveState(ctx, o.now, live, nil)
	} else if err != nil {
		return err
	}
	expected := known
	if expected.IsSite = live.IsSite; known.Secrets == nil { // the first release did not record them
		expected.Secrets = live.Secrets
	}
	expected, ourTime, err := o.withOurChanges(ctx, expected)
	if err != nil {
		return err
	}
	outside := slices.DeleteFunc(workload.Diff(expected, live), func(e workload.Edit) bool { return o.sameAsErased(e.Old(), e.After) })
	if len(outside) == 0 {
		expected = live // in the platform's own order and spelling
	}
	if known.Secrets == nil && live.Secrets != nil && len(outside) == 0 {
		ourTime = cmp.Or(ourTime, since)
	}
	if !ourTime.IsZero() {
		if err := o.saveState(ctx, slices.MaxFunc([]time.Time{since, ourTime}, time.Time.Compare), expected.WithUnreadSecrets(), nil); err != nil {
			return err
		}
	}
	if len(outside) > 0 {
		if err := o.recordDrift(ctx, outside); err != nil {
			return err
		}
	}
	params := db.SetBlameParams{TargetID: o.target.ID}
	for key, b := range o.blame {
		params.Keys, params.Since = append(params.Keys, key.Path()), append(params.Since, b.Since)
		params.ChangeIds, params.Outsiders = append(params.ChangeIds, b.ChangeID), append(params.Outsiders, b.Outsider)
	}
	return o.q.SetBlame(ctx, params)
}

// sameAsErased reports whether a live setting is the one whose stored copy was erased.
func (o *observation) sameAsErased(stored, live *workload.Setting) bool {
	return stored != nil && live != nil && stored.Erased != nil && stored.Erased.Fingerprint == o.Fingerprint(o.target.ID, *live)
}

// withOurChanges applies the changes that have ended since the known state, and returns when the last did.
func (o *observation) withOurChanges(ctx context.Context, w workload.Workload) (_ workload.Workload, last time.Time, _ error) {
	for {
		rows, err := o.q.ChangesInEffectAfter(ctx, o.target.ID, o.seq, maxLoadBytes)
		if err != nil || len(rows) == 0 {
			return w, last, err
		}
		changes, err := o.load(ctx, o.q, rows)
		if err != nil {
			return w, last, err
		}
		for _, c := range changes {
			o.seq = c.Seq
			for _, e := range c.Standing() {
				if e.Key == workload.Restart || c.State != change.Succeeded && !o.state.Workload.Holds(e) { // only a success is known to have been whole
					continue
				}
				if result, refusal := workload.Apply(w, []workload.Operation{{Key: e.Key, Set: e.After, Replace: true}}); refusal == nil {
					w, last, o.blame[e.Key] = result.Workload, *c.FinishedAt, db.Blame{Since: *c.FinishedAt, ChangeID: c.ID}
				}
			}
		}
	}
}

func (o *observation) recordDrift(ctx context.Context, edits []workload.Edit) error {
	earlier, err := blameOf(ctx, o.q, o.target.ID)
	if err != nil {
		return err
	}
	drift := change.Drift{Target: o.target, SeenAt: o.now, Edits: edits, By: o.state.Author(o.target.Newest.Modified)}
	for _, e := range edits {
		was, ok := o.blame[e.Key]
		if !ok {
			was = earlier[e.Key.Path()]
		}
		if was.ChangeID != "" && !slices.Contains(drift.Undoes, was.ChangeID) {
			drift.Undoes = append(drift.Undoes, was.ChangeID)
		}
		o.blame[e.Key] = db.Blame{Since: o.now, Outsider: drift.By}
	}
	event := driftedEvent(drift, o.values)
	return errors.Join(o.saveState(ctx, o.now, o.state.Workload, &drift), o.q.MarkUndone(ctx, drift.Undoes), insertEvents(ctx, o.q, event))
}

func (o *observation) saveState(ctx context.Context, since time.Time, w workload.Workload, drift *change.Drift) (err error) {
	params := db.InsertStateParams{TargetID: o.target.ID, Since: since}
	if params.Workload, err = o.values.seal(w); err == nil && drift != nil {
		params.Drift, err = o.values.seal(drift)
	}
	if err != nil {
		return err
	}
	return o.q.InsertState(ctx, params)
}
