//go:build unix

package faulttest

import (
	"slices"
	"strings"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
)

// check holds the outcome to a model that shares no code with the server, and returns the replies that it read.
func (s *storm) check() string {
	var replies strings.Builder
	states := map[string]client.State{}
	for cursor := ""; ; {
		reply := s.api(0).Get("/v1/changes?limit=1000&cursor=" + cursor)
		replies.WriteString(reply.Body)
		page := As[client.ChangeList](reply)
		for _, c := range page.Items {
			states[c.ID] = c.State
		}
		if cursor = page.NextCursor; cursor == "" {
			break
		}
	}
	if len(states) != len(s.sent) {
		s.t.Errorf("callers made %d changes, and the history has %d", len(s.sent), len(states))
	}
	queues := s.checkFeed()
	writes := map[string][]armsim.Write{}
	for _, w := range s.azure.Writes() {
		writes[w.ID] = append(writes[w.ID], w)
	}
	for _, app := range s.apps {
		folds := s.fold(queues[app], states)
		if live := ours(s.azure.Containers(app)[0]); live != folds[len(folds)-1] {
			s.t.Errorf("%s is [%s], and its changes fold to [%s]", app, live, folds[len(folds)-1])
		}
		s.checkSecret(app, queues[app], states)
		s.checkWrites(writes[strings.ToLower(app)], folds)
	}
	return replies.String()
}

// checkFeed checks that the feed has no gap and that each change began and
// ended once. It returns each app's changes in the order of acceptance.
func (s *storm) checkFeed() map[string][]string {
	queues, seen, lastWrite := map[string][]string{}, map[string]string{}, map[string]string{}
	for i, e := range s.api(1).Events() {
		if e.Position != int64(i+1) {
			s.t.Fatalf("event %d has position %d", i+1, e.Position)
		}
		// A worker that recorded after its lease would break one of these two.
		if answers := e.Type == "write.accepted" || e.Type == "write.failed"; answers && lastWrite[e.Target.ID] != "write.started" {
			s.t.Errorf("event %d, %s, follows %s", e.Position, e.Type, lastWrite[e.Target.ID])
		}
		for _, id := range e.ChangeIds {
			if lastWrite[e.Target.ID] = e.Type; strings.Contains(seen[id], "change.finished") {
				s.t.Errorf("event %d, %s, is about %s, which had ended", e.Position, e.Type, id)
			}
		}
		if seen[e.ChangeID] += e.Type + " "; e.Type == "change.accepted" {
			queues[e.Target.Ref] = append(queues[e.Target.Ref], e.ChangeID)
		}
	}
	for id := range s.sent {
		if seen[id] != "change.accepted change.finished " {
			s.t.Errorf("%s has the events %q", id, seen[id])
		}
	}
	return queues
}

// fold applies an app's changes one by one, checks each verdict, and returns every state on the way.
func (s *storm) fold(queue []string, states map[string]client.State) []string {
	var model armsim.Container
	folds := []string{""}
	for _, id := range queue {
		ops, want := s.sent[id].Operations, client.StateSucceeded
		if ops[0].Name == "FATE" || ops[0].Value != nil && *ops[0].Value == wrongSecret {
			want = client.StateRolledBack
		} else if ops[0].Expect != nil && model.Value(ops[0].Name) != "" {
			want = client.StateConflict
		}
		if states[id] != want {
			s.t.Errorf("%s should have ended %s: %s", id, want, s.api(0).Get("/v1/changes/"+id).Body)
		}
		if want != client.StateSucceeded {
			continue
		}
		for _, op := range ops {
			named := func(v armsim.EnvVar) bool { return v.Name == op.Name }
			if op.Op == client.OpSecretSet || op.Op == client.OpRestart {
				continue
			} else if i := slices.IndexFunc(model.Env, named); op.Value == nil {
				model.Env = slices.DeleteFunc(model.Env, named)
			} else if i >= 0 {
				model.Env[i].Value = *op.Value
			} else {
				model.Env = append(model.Env, armsim.EnvVar{Name: op.Name, Value: *op.Value})
			}
		}
		folds = append(folds, ours(model))
	}
	return folds
}

// checkSecret checks that the app has the last value to have succeeded, and runs on it.
func (s *storm) checkSecret(app string, queue []string, states map[string]client.State) {
	want := marker
	for _, id := range queue {
		if op := s.sent[id].Operations[0]; op.Op == client.OpSecretSet && states[id] == client.StateSucceeded {
			want = *op.Value
		}
	}
	if has, running := s.azure.Secrets(app)["rotated"], s.azure.Running(app, usesSecret); has != want || running[len(running)-1] != want {
		s.t.Errorf("%s has the secret %s and runs on %v, want %s", app, has, running, want)
	}
}

// checkWrites goes through the simulator's own log. No write of Amend's may move
// what is not Amend's, and each sound one must be a fold no earlier than the last.
func (s *storm) checkWrites(writes []armsim.Write, folds []string) {
	reached := 0
	for _, w := range writes {
		if !strings.HasPrefix(w.By, Principal) {
			continue
		}
		before, after := w.Before[0], w.After[0]
		if len(w.SecretsAfter) != 3 || w.SecretsAfter["bystander"] != bystander {
			s.t.Errorf("a write to %s left the secrets %v", w.ID, w.SecretsAfter)
		}
		if theirs(before) != theirs(after) {
			s.t.Errorf("a write to %s moved [%s] to [%s]", w.ID, theirs(before), theirs(after))
		}
		if after.Value("FATE") != "" || w.SecretsAfter["checked"] == wrongSecret {
			continue
		}
		ahead := slices.Index(folds[reached:], ours(after))
		if ahead < 0 {
			s.t.Errorf("a write to %s gave [%s], which is not a fold at or after [%s]", w.ID, ours(after), folds[reached])
			continue
		}
		reached += ahead
	}
}

func ours(c armsim.Container) string   { return variables(c, false) }
func theirs(c armsim.Container) string { return c.Image + " " + variables(c, true) }

func variables(c armsim.Container, outside bool) string {
	var texts []string
	for _, v := range c.Env {
		if (strings.HasPrefix(v.Name, "OUT") || v.Name == "DB_PASSWORD") == outside {
			texts = append(texts, v.Name+"="+v.Value)
		}
	}
	return strings.Join(texts, " ")
}
