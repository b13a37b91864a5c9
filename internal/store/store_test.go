package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/store/db"
	"github.com/amend/amend/internal/store/keyring"
	"github.com/amend/amend/internal/store/postgres/pgtest"
	"github.com/amend/amend/internal/workload"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

var (
	testKey = keyring.NewKey()
	shop    = change.NewTarget(remote.Target{Ref: "shop", Key: "shop", Name: "shop"})
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func open(t *testing.T) (*Store, string) {
	t.Helper()
	t.Parallel()
	url := pgtest.Database(t)
	s := must(Open(t.Context(), url, keyring.New(testKey), nil))
	t.Cleanup(s.Close)
	return s, url
}

func setting(value string) Submission {
	return Submission{Target: shop, Request: change.Request{Operations: []workload.Operation{
		{Key: workload.Key{Kind: workload.KindEnv, Name: "A"}, Set: &workload.Setting{Name: "A", Value: &value}}}}}
}

func TestReplicasThatStartTogetherAgreeOnSchemaAndKeys(t *testing.T) {
	t.Parallel()
	url := pgtest.Database(t)
	etags := make([]string, 6)
	var replicas sync.WaitGroup
	for i := range etags {
		replicas.Go(func() {
			s := must(Open(t.Context(), url, keyring.New(testKey), nil))
			defer s.Close()
			etags[i] = s.ETag(shop.ID, workload.Workload{})
		})
	}
	replicas.Wait()
	if strings.Count(strings.Join(etags, " "), etags[0]) != len(etags) {
		t.Errorf("they made different keys: %v", etags)
	}
	if _, err := Open(t.Context(), url, keyring.New(keyring.NewKey()), nil); !errors.As(err, new(*WrongKeyError)) {
		t.Errorf("another key got %v", err)
	}
}

func TestATargetCanBeWrittenFromManyPlacesAtOnce(t *testing.T) {
	s, _ := open(t)
	for i := range 300 {
		name := fmt.Sprint("app", i)
		var writers sync.WaitGroup
		for range 8 {
			writers.Go(func() {
				if err := s.MarkPresent(t.Context(), remote.Target{Ref: name, Key: name, Name: name}); err != nil {
					t.Error(err)
				}
			})
		}
		writers.Wait()
	}
}

func TestTheLogRefusesToBeRewritten(t *testing.T) {
	s, url := open(t)
	must(s.Accept(t.Context(), setting("1")))
	conn := pgtest.Connect(t, url)
	for _, sql := range []string{"UPDATE events SET body = ''", "DELETE FROM events", "TRUNCATE events", "DELETE FROM event_positions"} {
		if _, err := conn.Exec(t.Context(), sql); err == nil || !strings.Contains(err.Error(), "append-only") {
			t.Errorf("%s got %v", sql, err)
		}
	}
}

func TestAnEventThatCommitsLateIsNotSkipped(t *testing.T) {
	s, url := open(t)
	ctx := t.Context()
	slow := must(pgtest.Connect(t, url).Begin(ctx))
	if err := insertEvents(ctx, db.New(slow), change.Event{Type: "slow"}); err != nil {
		t.Fatal(err)
	}
	must(s.Accept(ctx, setting("1")))
	entries := func(after int64) []change.Entry {
		must(0, s.PositionEvents(ctx))
		return must(s.Entries(ctx, change.Reach{}, after, 10))
	}
	early := entries(0)
	if err := slow.Commit(ctx); err != nil {
		t.Fatal(err)
	}
	late := entries(1)
	if len(early) != 1 || len(late) != 1 || late[0].Position != 2 || late[0].Type != "slow" {
		t.Errorf("the reader saw %v, then %v", early, late)
	}
}

func claim(ctx context.Context, s *Store, length time.Duration) *Lease {
	if leases := must(s.Claim(ctx, 1, length)); len(leases) == 1 {
		return leases[0]
	}
	return nil
}

func TestAWorkerWhoseLeaseHasGoneRecordsNothing(t *testing.T) {
	s, _ := open(t)
	ctx := t.Context()
	c := must(s.Accept(ctx, setting("1")))
	stalled := claim(ctx, s, 0)
	changes := must(stalled.Changes(ctx, true))
	if claim(ctx, s, time.Hour) == nil || claim(ctx, s, time.Hour) != nil {
		t.Fatal("an expired lease, and only that, should be claimed")
	}
	changes[0].State = change.Succeeded
	if err := stalled.Commit(ctx, Step{Progress: []byte("{}"), Changes: changes}); !errors.Is(err, ErrLeaseLost) {
		t.Errorf("the commit got %v", err)
	}
	if err := stalled.Renew(ctx); !errors.Is(err, ErrLeaseLost) {
		t.Errorf("the renewal got %v", err)
	}
	if got := must(s.Change(ctx, c.ID)); got.State != change.Queued {
		t.Errorf("the change is %s", got.State)
	}
}

func TestWhatArrivesDuringALeaseIsNeitherLostNorOverwritten(t *testing.T) {
	s, _ := open(t)
	ctx := t.Context()
	first := must(s.Accept(ctx, setting("1")))
	lease := claim(ctx, s, time.Hour)
	changes := must(lease.Changes(ctx, true))
	must(s.DecideChange(ctx, first.ID, change.Decision{Action: change.Cancel, By: change.Actor{}}))
	must(s.Accept(ctx, setting("2")))
	changes[0].State = change.Applying
	if err := lease.Commit(ctx, Step{Progress: []byte("{}"), Changes: changes}); !errors.Is(err, ErrChanged) {
		t.Errorf("starting a cancelled change got %v", err)
	}
	if must(0, lease.Commit(ctx, Step{Progress: []byte("{}")})); !must(s.Pulse(ctx, nil)).TargetsDue {
		t.Fatal("the second change is stranded")
	}
	if queued := must(claim(ctx, s, time.Hour).Changes(ctx, true)); len(queued) != 1 || *queued[0].Operations[0].Set.Value != "2" {
		t.Errorf("the queue holds %+v", queued)
	}
}
