package batch_test

import (
	"maps"
	"slices"
	"time"

	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// answer is the health of an app that is in place: whatever its process of the moment says.
func (a *app) answer(now time.Time, look remote.Look) remote.Health {
	h := remote.Health{Status: remote.Degraded, Detail: "it answers 503"}
	switch r := a.serving(now); {
	case a.stopped:
		return remote.NotObserved(remote.Stopped, "it is stopped")
	case a.private || r.has("hang"):
		h.Unreachable, h.Detail = true, "it does not answer"
	case now.Before(r.ready):
	case r.has("crash"):
		h.Erring, h.Detail = true, "it answers 500"
	default:
		return remote.Health{Status: remote.Healthy}
	}
	h.Broken = look.Sure && !h.Unreachable
	return h
}

// firstPart returns the app with a write's shared variables, which go in a call of their own.
func (a *app) firstPart(t template) template {
	shared := func(s workload.Setting) bool { return s.Name[0] == 'K' }
	part := a.template
	part.env = slices.Concat(slices.DeleteFunc(slices.Clone(a.env), shared), slices.DeleteFunc(slices.Clone(t.env), func(s workload.Setting) bool { return !shared(s) }))
	workload.SortByName(part.env)
	return part
}

func inPlace(w *world) {
	w.app.conditional, w.app.inPlace, w.app.operationTime = true, true, limits.RestartTime-time.Second
}

func init() {
	maps.Copy(rules, map[string]rule{
		"in place, a good answer counts once the restart has had its time": {fates: "ok", before: inPlace, ends: "succeeded applied", live: "C1=ok", writes: 1},
		"the old process's answers do not pass a value that crashes":       {fates: "crash", before: inPlace, ends: "rolled_back unhealthy", writes: 2},
		"nor one that never answers":                                       {fates: "hang", before: inPlace, ends: "rolled_back health_timeout", writes: 2},
		"nor do they pass a check":                                         {fates: "err", before: all(inPlace, checked(request)), ends: "rolled_back check_failed", writes: 2},
		"a soak that is too short for a restart says so": {fates: "crash", gate: soaks(2), before: inPlace,
			ends: "succeeded soak_cut applied", live: "C1=crash", writes: 1},
		"what could not be reached before either is not observed": {fates: "crash", before: all(inPlace, func(w *world) { w.app.private = true }),
			ends: "succeeded health_not_observed applied", live: "C1=crash", writes: 1},
		"one that answers after the write was only slow before it": {fates: "hang", before: all(inPlace, func(w *world) { w.app.private = true }),
			meanwhile: func(w *world) { w.app.private = false }, ends: "rolled_back health_timeout", writes: 2},
		"stopping one that errs does not pass its value": {fates: "crash", before: all(inPlace, func(w *world) {
			w.agenda = []happening{{epoch.Add(limits.RestartTime + 1500*time.Millisecond), func() { w.app.stopped = true }}}
		}), ends: "rolled_back unhealthy health_not_observed", writes: 2},
		"the old process's errors do not fail a repair": {fates: "ok", before: all(inPlace, alreadyHas("C1", "crash")), ends: "succeeded applied", live: "C1=ok", writes: 1},
		"a write that lands in part is finished": {fates: "ok", before: all(inPlace, func(w *world) { w.partial, w.alsoShared = 1, true }),
			ends: "succeeded applied", live: "C1=ok K1=C1", writes: 2},
		"or undone, if the rest is refused": {fates: "refuse", before: all(inPlace, func(w *world) { w.partial, w.alsoShared = 1, true }),
			ends: "rolled_back operation_failed", writes: 2},
	})
}
