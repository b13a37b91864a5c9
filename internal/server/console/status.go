package console

import (
	"errors"
	"slices"
	"time"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/service"
	"github.com/amend/amend/internal/store"
)

// A vitals is a target as it is now. If it could not be read, its Reading has only the target and its health says why.
type vitals struct {
	service.Reading
	health service.HealthState
	detail string
	unread bool
}

// vitals fails only if the caller may not see the target, or Amend has a fault of its own.
func (v *visit) vitals(target string) (now vitals, err error) {
	now.Reading, err = v.Service.Read(v.ctx, v.by, target)
	if refusal, ok := errors.AsType[*service.Error](err); ok && refusal.Kind != service.Forbidden {
		now.health, now.detail, now.unread = service.UnknownHealth, "it cannot be read now: "+refusal.Detail, true
		now.Target, err = v.Service.Target(v.ctx, v.by, target)
	} else if err == nil {
		now.health, now.detail = v.Service.HealthOf(v.ctx, v.by, now.Reading)
	}
	return now, err
}

// pace is how many seconds a page waits before it reads the target again. A site's settings have a small quota.
func pace(state remote.State, busy bool) int {
	switch {
	case state.InPlace:
		return 15
	case busy:
		return 2
	}
	return 5
}

// A status says whether a target is well, and what has just happened to it.
type status struct {
	vitals
	// coming is what has not ended or is to expire, and latest what has happened.
	coming, latest []store.Item
	undo           change.Undo
	paused         bool
}

func (v *visit) status(now vitals) (s status, _ error) {
	const mostComing, mostLatest = 10, 5
	s.vitals = now
	search := service.HistorySearch{Target: now.Target.ID}
	var errs [3]error
	search.Pending, search.Limit = true, mostComing
	s.coming, _, errs[0] = v.Service.History(v.ctx, v.by, search)
	search.Pending, search.Until, search.Limit = false, time.Now().Add(time.Hour), pageSize
	if v.by.IsWhole(access.Viewer, now.Target.Ref) { // then none is left out
		search.Limit = mostLatest + int32(len(s.coming))
	}
	s.latest, _, errs[1] = v.Service.History(v.ctx, v.by, search)
	s.latest = slices.DeleteFunc(s.latest, func(item store.Item) bool {
		return slices.ContainsFunc(s.coming, func(shown store.Item) bool { return shown.ID == item.ID })
	})
	s.latest = s.latest[:min(len(s.latest), mostLatest)]
	s.paused, errs[2] = v.Service.Paused(v.ctx)
	if v.by.Is(access.Editor, now.Target.Ref) {
		if undo, err := v.Service.ToUndo(v.ctx, v.by, now.Target.ID); err == nil && v.mayRepeat(undo.Change) { // otherwise there is no button
			s.undo = undo
		}
	}
	return s, errors.Join(errs[:]...)
}

func (s status) pace() int {
	return pace(s.State, s.health == service.Starting || slices.ContainsFunc(s.coming, func(item store.Item) bool { return item.Change != nil && item.Change.State.Running() }))
}
