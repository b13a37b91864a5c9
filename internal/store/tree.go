package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/memory"
	"github.com/amend/amend/internal/store/db"
)

// ErrLogDamaged means that rows of the log have been tampered with or lost.
var ErrLogDamaged = errors.New("the log is damaged")

// hashes reads the tree's stored hashes, and holds those that are being added.
type hashes struct {
	ctx   context.Context
	q     *db.Queries
	known map[int64]tlog.Hash
}

func newHashes(ctx context.Context, q *db.Queries) hashes {
	return hashes{ctx, q, map[int64]tlog.Hash{}}
}

func (h hashes) ReadHashes(indexes []int64) ([]tlog.Hash, error) {
	if wanted := slices.DeleteFunc(slices.Clone(indexes), func(i int64) bool { _, ok := h.known[i]; return ok }); len(wanted) > 0 {
		rows, err := h.q.GetHashes(h.ctx, wanted)
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			if len(row.Hash) == tlog.HashSize {
				h.known[row.Index] = tlog.Hash(row.Hash)
			}
		}
	}
	found := make([]tlog.Hash, len(indexes))
	for i, index := range indexes {
		var ok bool
		if found[i], ok = h.known[index]; !ok {
			return nil, fmt.Errorf("%w: hash %d of its tree is missing", ErrLogDamaged, index)
		}
	}
	return found, nil
}

// growTree hashes the next events that have positions, and returns the tree's new size.
func growTree(ctx context.Context, q *db.Queries, size int64, limit int32) (int64, error) {
	rows, err := q.EventsAfter(ctx, db.EventsAfterParams{After: size, RowLimit: limit, MaxBytes: maxLoadBytes})
	if err != nil {
		return 0, err
	}
	h := newHashes(ctx, q)
	if _, err := tlog.TreeHash(size, h); err != nil { // this fetches, together, all the hashes that new ones are made from
		return 0, err
	}
	var indexes []int64
	var added [][]byte
	for _, row := range rows {
		stored, err := tlog.StoredHashes(size, row.Body, h)
		if err != nil {
			return 0, err
		}
		for i, hash := range stored {
			index := tlog.StoredHashIndex(0, size) + int64(i)
			h.known[index], indexes, added = hash, append(indexes, index), append(added, hash[:])
		}
		size++
	}
	return size, q.InsertHashes(ctx, indexes, added)
}

// A Checkpoint is a signed head of the log.
type Checkpoint struct {
	tlog.Tree
	// Note is the signed text: the log's name, its size and its root. Key verifies it.
	Note, Key string
}

// Checkpoint signs the head, which has committed and covers every event that had when it was called.
func (s *Store) Checkpoint(ctx context.Context) (c Checkpoint, err error) {
	if err := s.PositionEvents(ctx); err != nil {
		return c, err
	}
	if c.N, err = s.q.TreeSize(ctx); err == nil {
		c.Hash, err = tlog.TreeHash(c.N, newHashes(ctx, s.q))
	}
	if err != nil {
		return c, err
	}
	origin := "amend/" + s.signingKey.ID()
	secret, key, err := note.GenerateKey(bytes.NewReader(s.signingKey[:]), origin)
	if err != nil {
		return c, err
	}
	signer, err := note.NewSigner(secret)
	if err != nil {
		return c, err
	}
	signed, err := note.Sign(&note.Note{Text: fmt.Sprintf("%s\n%d\n%s\n", origin, c.N, c.Hash)}, signer)
	c.Note, c.Key = string(signed), key
	return c, err
}

// Prove returns, for the log at a size, the proof that it includes the event at
// position n or, if consistency is true, that it extends the log at size n. It
// returns ErrNotFound unless 1 ≤ n ≤ size ≤ the log's size.
func (s *Store) Prove(ctx context.Context, consistency bool, n, size int64) (proof []tlog.Hash, err error) {
	switch most, sizeErr := s.q.TreeSize(ctx); {
	case sizeErr != nil:
		return proof, sizeErr
	case n < 1 || n > size || size > most:
		return proof, ErrNotFound
	case consistency:
		proof, err = tlog.ProveTree(size, n, newHashes(ctx, s.q))
	default:
		proof, err = tlog.ProveRecord(size, n-1, newHashes(ctx, s.q))
	}
	return proof, err
}

// A Leaf is an event as it is stored, with what an auditor compares it to.
type Leaf struct {
	Position int64
	Body     []byte
	// Hash is the one in the tree, and is zero if that is missing.
	Hash tlog.Hash
	// History is, for a change's first or last event and for an outside edit, that event made again from what history queries read.
	History *change.Event
	// Done is true when the history says that the event's change has ended.
	Done bool
}

// Leaves returns the log after a position. At its end, it also returns some of the changes that have no event.
func (s *Store) Leaves(ctx context.Context, after int64, limit int32) (leaves []Leaf, unlogged []string, err error) {
	if err := s.PositionEvents(ctx); err != nil {
		return nil, nil, err
	}
	rows, err := s.eventsAfter(ctx, after, nil, limit)
	if err != nil {
		return leaves, unlogged, err
	} else if len(rows) == 0 {
		unlogged, err = s.q.UnloggedChanges(ctx)
		return leaves, unlogged, err
	}
	_, err = memory.Fit(ctx, rows, func(rows []db.EventsAfterRow) (err error) {
		leaves, err = s.leavesOf(ctx, rows)
		return err
	})
	return leaves, nil, err
}

func (s *Store) leavesOf(ctx context.Context, rows []db.EventsAfterRow) (leaves []Leaf, _ error) {
	events, indexes, ids := make([]change.Event, len(rows)), make([]int64, len(rows)), make([]string, len(rows))
	for i, row := range rows {
		_ = json.Unmarshal(row.Body, &events[i]) // one that is not JSON fails by its hash
		indexes[i], ids[i] = tlog.StoredHashIndex(0, max(row.Position-1, 0)), events[i].ChangeID
	}
	h := newHashes(ctx, s.q)
	if _, err := h.ReadHashes(indexes); err != nil && !errors.Is(err, ErrLogDamaged) {
		return nil, err
	}
	changes, err := s.ChangesByID(ctx, ids)
	if err != nil {
		return nil, err
	}
	for i, row := range rows {
		c := changes[ids[i]]
		leaf := Leaf{Position: row.Position, Body: row.Body, Hash: h.known[indexes[i]], History: s.retell(events[i], c), Done: c != nil && c.State.Done()}
		if e := events[i]; e.Type == change.EventDrifted && e.Target != nil && err == nil {
			leaf.History, err = s.retellDrift(ctx, s.q, e)
		}
		leaves = append(leaves, leaf)
	}
	return leaves, err
}

func (s *Store) retell(logged change.Event, c *change.Change) *change.Event {
	switch {
	case c != nil && logged.Type == change.EventAccepted:
		e := acceptedEvent(c, s.newSealer(c.Target.ID))
		e.State = logged.State // it has moved on since
		return &e
	case c != nil && logged.Type == change.EventFinished && c.FinishedAt != nil:
		return new(finishedEvent(c, s.newSealer(c.Target.ID)))
	}
	return nil
}

func (s *Store) retellDrift(ctx context.Context, q *db.Queries, logged change.Event) (*change.Event, error) {
	row, err := q.DriftAt(ctx, logged.Target.ID, logged.Time)
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	}
	d := change.Drift{Target: targetFrom(row.Target), SeenAt: logged.Time}
	if err == nil {
		err = s.unseal(ctx, q, []sealed{{row.Drift, &d, logged.Time}})
	}
	return new(driftedEvent(d, s.newSealer(d.Target.ID))), err
}
