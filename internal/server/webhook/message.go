package webhook

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/rollout"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

// A message tells people of an event. It names what was edited, and has no value.
type message struct {
	// headline has only Amend's own words.
	headline string
	// facts are pairs of a label and text that anyone may have written.
	facts [][2]string
	// path is that of its page in the console.
	path string
}

func (m *message) add(label, text string) {
	if text != "" {
		m.facts = append(m.facts, [2]string{label, text})
	}
}

func (m *message) addRequest(r change.Request, ops []workload.Operation, failure *change.Failure) {
	var keys []workload.Key
	for _, op := range ops {
		keys = append(keys, op.Key)
	}
	m.add("What", namesOf(keys))
	m.add("Who", strings.TrimSuffix(r.Actor.Name+" for "+r.Actor.OnBehalfOf, " for "))
	m.add("Why", r.Reason)
	m.add("Cause", cmp.Or(failure, &change.Failure{}).Detail)
}

func namesOf(keys []workload.Key) string {
	var names []string
	for _, key := range keys[:min(len(keys), 8)] {
		if key.Kind == workload.KindEnv {
			names = append(names, key.Name)
		} else {
			names = append(names, strings.TrimSpace(string(key.Kind)+" "+key.Name))
		}
	}
	if len(keys) > len(names) {
		names = append(names, fmt.Sprintf("and %d more", len(keys)-len(names)))
	}
	return strings.Join(names, ", ")
}

var stateWords = map[change.State]string{change.AwaitingApproval: "awaits approval", change.RolledBack: "was rolled back", change.Failed: "has failed",
	change.Succeeded: "has succeeded", change.Conflict: "met a conflict", change.Cancelled: "was cancelled", change.Rejected: "was rejected"}

// tell sends a chat its message about an event, if it is to have one.
func (s *Sender) tell(ctx context.Context, to access.Subscriber, entry change.Entry) (sent bool, err error) {
	var m *message
	switch e := entry.Event; {
	case e.Target != nil && len(to.Targets) > 0 && !to.Targets.Match(e.Target.Ref):
	case e.Type == change.EventDrifted && slices.Contains(to.States, access.Drifted):
		m = aboutDrift(e)
	case e.Type == change.EventAccepted && e.State == change.AwaitingApproval, e.Type == change.EventFinished:
		m, err = s.aboutChange(ctx, to, e)
	case e.Type == change.EventRolloutAccepted && e.State == change.AwaitingApproval, e.Type == change.EventRolloutFinished:
		m, err = s.aboutRollout(ctx, to, e)
	}
	if m == nil || err != nil {
		return false, err
	}
	link := ""
	if m.add("When", entry.Time.UTC().Format(time.DateTime)+" UTC"); s.publicURL != "" {
		link = s.publicURL + m.path
	}
	return true, s.post(ctx, to.URL, chats[to.Kind].body(*m, link), http.Header{})
}

func aboutDrift(e change.Event) *message {
	m := &message{headline: "A target was edited outside Amend", path: "/history?target=" + e.Target.ID}
	var keys []workload.Key
	for _, edit := range e.Diff {
		keys = append(keys, edit.Key)
	}
	m.add("Target", e.Target.Name)
	m.add("What", namesOf(keys))
	m.add("Who", cmp.Or(e.Actor, &change.Actor{Name: "unknown"}).Name)
	m.add("It undid", strings.Join(e.Undoes, ", "))
	return m
}

// hears reports whether a subscriber wants an end. Whoever hears of rollbacks also hears of those that did not finish.
func hears(to access.Subscriber, state change.State, failure *change.Failure) bool {
	return slices.Contains(to.States, state) || failure != nil && failure.Code == change.CodeRollbackIncomplete && slices.Contains(to.States, change.RolledBack)
}

func (s *Sender) aboutChange(ctx context.Context, to access.Subscriber, e change.Event) (*message, error) {
	if !hears(to, e.State, e.Error) {
		return nil, nil
	}
	c, err := s.store.Change(ctx, e.ChangeID)
	if err != nil || c.Rollout != "" || c.CausedBy != nil { // those are told of as a whole
		return nil, err
	}
	m := &message{headline: "A change " + stateWords[e.State], path: "/changes/" + c.ID}
	m.add("Target", c.Target.Name)
	m.addRequest(c.Request, c.Operations, e.Error)
	m.add("Change", c.ID)
	return m, nil
}

func (s *Sender) aboutRollout(ctx context.Context, to access.Subscriber, e change.Event) (*message, error) {
	r, err := s.store.Rollout(ctx, e.RolloutID)
	if err != nil {
		return nil, err
	}
	members, err := s.store.RolloutTargets(ctx, r.ID, store.RolloutTargetQuery{})
	all := len(members)
	members = slices.DeleteFunc(members, func(m rollout.Member) bool { return len(to.Targets) > 0 && !to.Targets.Match(m.Target.Ref) })
	if err != nil || !slices.ContainsFunc(members, func(m rollout.Member) bool {
		return hears(to, e.State, nil) || e.Type == change.EventRolloutFinished && m.State != change.Succeeded && hears(to, m.State, m.Error)
	}) {
		return nil, err
	} else if len(members) < all { // the rollout's own cause can tell of a target that is not this subscriber's
		e.Error = nil
	}
	m, succeeded, failed := &message{headline: "A rollout " + stateWords[e.State], path: "/rollouts/" + r.ID}, 0, 0
	for _, member := range members {
		if member.State == change.Succeeded {
			succeeded++
		} else if member.Error != nil && slices.Contains([]change.State{change.Failed, change.RolledBack, change.Conflict}, member.State) {
			failed, e.Error = failed+1, cmp.Or(e.Error, &change.Failure{Detail: member.Target.Name + ": " + member.Error.Detail})
		}
	}
	if e.Type == change.EventRolloutAccepted {
		m.add("Targets", fmt.Sprint(len(members)))
	} else if m.add("Targets", fmt.Sprintf("%d of %d succeeded, and %d failed or were rolled back", succeeded, len(members), failed)); e.State == change.Succeeded && failed > 0 {
		m.headline = "A rollout has ended with failures"
	}
	m.addRequest(r.Change, r.Names(), e.Error)
	m.add("Rollout", r.ID)
	return m, nil
}
