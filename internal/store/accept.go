package store

import (
	"context"
	"errors"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/oklog/ulid/v2"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/secret"
	"github.com/amend/amend/internal/store/db"
)

// QueueCapacity is how many unfinished changes a target can have, and urgentRoom how many more that are urgent.
const QueueCapacity, urgentRoom = 10_000, 100

// ErrQueueFull means that the target has QueueCapacity unfinished changes.
var ErrQueueFull = errors.New("the target's queue is full")

// A Submission is a request on its way into the queue.
type Submission struct {
	Target  change.Target
	Request change.Request
	// IdempotencyKey is optional, and belongs to the actor.
	IdempotencyKey string
	// Approval, if any is required, keeps the change out of the queue until then.
	Approval change.Approval
	Callback *Callback
	// Source, if set, stands for the operations in telling a repeat from another request.
	Source []byte
}

// asked returns the request without what differs between tries.
func (sub Submission) asked() []byte {
	sub.Request.Actor, sub.Request.Notices, sub.Request.Readers, sub.Request.Proof = change.Actor{}, nil, nil, nil
	sub.Request.Reveals, sub.Request.HidesText, sub.Request.NoExpansion = false, false, false
	body, _ := json.Marshal(sub.Request, json.Deterministic(true)) // sealing it meets any error again
	return body
}

// Accept commits a change with its place in the queue and its event. It fails if its idempotency key is taken.
func (s *Store) Accept(ctx context.Context, sub Submission) (change.Change, error) {
	a, err := s.prepare(sub)
	if err != nil {
		return change.Change{}, err
	}
	s.commit(ctx, a)
	return a.Change, a.err
}

// An arrival is a change that is ready to be stored.
type arrival struct {
	change.Change
	idempotencyKey, hash     string
	size                     int32
	request, approval, event []byte
	hasCallback              bool
	values                   db.InsertValuesParams

	err  error
	done chan struct{}
}

func (s *Store) prepare(sub Submission) (*arrival, error) {
	a := &arrival{idempotencyKey: sub.IdempotencyKey, hasCallback: sub.Callback != nil,
		Change: change.Change{ID: newID(changeIDPrefix, ulid.Make()), Target: sub.Target, Request: sub.Request, Approval: sub.Approval, State: sub.Request.Approved(change.Queued)}}
	if a.CreatedAt = CreatedAt(a.ID); !a.Approval.Granted() {
		a.State = change.AwaitingApproval
	}
	values := s.newSealer(a.Target.ID).of(a.ID)
	a.hash = s.ChangeRepeat(sub).digest
	var errs [4]error
	a.request, errs[0] = values.seal(sub.Request)
	a.approval, errs[1] = values.seal(a.Approval)
	a.event, errs[2] = json.Marshal(acceptedEvent(&a.Change, values))
	if a.hasCallback {
		values.values[a.ID], errs[3] = json.Marshal(sub.Callback)
	}
	a.values, a.size = values.encrypted(), int32(len(a.request)+values.size())
	return a, errors.Join(errs[:]...)
}

// insert stores arrivals, each for another target, in one statement. One whose queue is full gets ErrQueueFull.
func (s *Store) insert(ctx context.Context, q *db.Queries, group []*arrival) error {
	p := db.EnqueueParams{KeyID: s.ring.Current()}
	changes := make([]*change.Change, len(group))
	for i, a := range group {
		changes[i] = &a.Change
		p.Ids, p.ActorIds, p.IdempotencyKeys = append(p.Ids, a.ID), append(p.ActorIds, a.Actor.ID), append(p.IdempotencyKeys, a.idempotencyKey)
		p.RequestHashes, p.Sizes, p.Requests = append(p.RequestHashes, a.hash), append(p.Sizes, a.size), append(p.Requests, string(a.request))
		p.States, p.Approvals = append(p.States, string(a.State)), append(p.Approvals, string(a.approval))
		p.Events, p.HasCallbacks = append(p.Events, a.event), append(p.HasCallbacks, a.hasCallback)
		terms, owner := termsOf(a.Request), []int32{int32(i + 1)}
		p.Terms, p.TermOwners = append(p.Terms, terms...), append(p.TermOwners, slices.Repeat(owner, len(terms))...)
		p.ValueIds, p.ValueNames = append(p.ValueIds, a.values.Ids...), append(p.ValueNames, a.values.Names...)
		p.Ciphertexts, p.ValueOwners = append(p.Ciphertexts, a.values.Ciphertexts...), append(p.ValueOwners, slices.Repeat(owner, len(a.values.Ids))...)
	}
	full, err := enqueue(ctx, q, p, changes...)
	for _, i := range full {
		group[i].err = ErrQueueFull
	}
	return err
}

// enqueue locks the changes' targets, making them if need be, and gives each change that
// is Queued the next place. It returns the indexes of those whose queues are full.
func enqueue(ctx context.Context, q *db.Queries, p db.EnqueueParams, changes ...*change.Change) (full []int, _ error) {
	p.Capacity, p.UrgentCapacity, p.Format, p.UrgentIds = QueueCapacity, QueueCapacity+urgentRoom, format, []string{}
	for _, c := range changes {
		t, places := c.Target, int32(0)
		if c.State == change.Queued {
			places = 1
		}
		marks, _ := json.Marshal(secret.SensitiveNames{}.With(c.Operations)) // they are names, which have been decoded from JSON
		p.TargetIds, p.Keys, p.Refs, p.Names = append(p.TargetIds, t.ID), append(p.Keys, t.Key), append(p.Refs, t.Ref), append(p.Names, t.Name)
		p.Platforms, p.Kinds, p.Sensitive = append(p.Platforms, t.Platform), append(p.Kinds, t.Kind), append(p.Sensitive, string(marks))
		p.Places, p.Bulk = append(p.Places, places), append(p.Bulk, c.Rollout != "")
		if c.Urgent {
			p.UrgentIds = append(p.UrgentIds, t.ID)
		}
	}
	rows, err := q.Enqueue(ctx, p)
	if err != nil {
		return nil, err
	}
	for i, c := range changes {
		if at := slices.IndexFunc(rows, func(row db.EnqueueRow) bool { return row.ID == c.Target.ID }); at < 0 {
			full = append(full, i)
		} else {
			c.Target, c.Seq = targetFrom(db.Target(rows[at])), rows[at].LastSeq*int64(p.Places[i])
		}
	}
	return full, nil
}
