package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/store"
)

// maxCallbackTries spans about the 48 hours for which a task's token lasts.
const maxCallbackTries = 60

var (
	guid    = regexp.MustCompile(`^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$`)
	hubName = regexp.MustCompile(`^[A-Za-z]{1,32}$`)
)

// fromTask reads the headers of Azure Pipelines' Invoke REST API task. They say
// where a token is to be sent, so every part of that address is checked.
func (d *Delivery) fromTask(hook access.Hook, h http.Header) error {
	organisation := strings.TrimRight(h.Get("PlanUrl"), "/")
	if !slices.ContainsFunc(hook.Organisations, func(allowed string) bool { return strings.EqualFold(strings.TrimRight(allowed, "/"), organisation) }) {
		return errors.New("PlanUrl is not among this hook's organisations")
	}
	for _, name := range []string{"ProjectId", "PlanId", "JobId", "TaskInstanceId"} {
		if !guid.MatchString(h.Get(name)) {
			return fmt.Errorf("the header %s must be a GUID; keep the task's default headers", name)
		}
	}
	if !hubName.MatchString(h.Get("HubName")) || h.Get("AuthToken") == "" {
		return errors.New("the headers HubName and AuthToken are needed; keep the task's default headers")
	}
	d.Key, d.Awaited = h.Get("PlanId")+h.Get("JobId")+h.Get("TaskInstanceId"), true
	d.Callback = &store.Callback{Token: h.Get("AuthToken"), TaskID: h.Get("TaskInstanceId"), JobID: h.Get("JobId"),
		URL: fmt.Sprintf("%s/%s/_apis/distributedtask/hubs/%s/plans/%s/events?api-version=2.0-preview.1", organisation, h.Get("ProjectId"), h.Get("HubName"), h.Get("PlanId"))}
	return nil
}

// callBack tells the tasks whose changes have ended, in whatever state.
func (s *Sender) callBack(ctx context.Context, sending *sync.WaitGroup) {
	due, _ := s.store.ClaimCallbacks(ctx) // the next turn tries again
	for _, callback := range due {
		sending.Go(func() {
			result := "failed"
			if callback.State == change.Succeeded {
				result = "succeeded"
			}
			body, _ := json.Marshal(map[string]string{"name": "TaskCompleted", "taskId": callback.TaskID, "jobId": callback.JobID, "result": result})
			if err := s.post(ctx, callback.URL, body, http.Header{"Authorization": {"Bearer " + callback.Token}}); err != nil {
				if s.log.Warn("a pipeline could not be called back", "change", callback.ChangeID, "error", err); callback.Tries < maxCallbackTries {
					return
				}
			}
			_ = s.store.DeleteCallback(ctx, callback.ChangeID) // at worst it is sent again
		})
	}
}
