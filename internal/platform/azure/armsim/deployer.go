package armsim

import (
	"net/http"
)

// These routes are called by tools that create and delete apps, and never by Amend.

// getEnvironment finds every managed environment that is asked for.
func (s *Sim) getEnvironment(r *request) reply {
	return ok(object{"id": r.URL.Path, "name": r.param("name"), "type": "Microsoft.App/managedEnvironments", "location": "West Europe",
		"properties": object{"provisioningState": "Succeeded"}})
}

func (s *Sim) remove(r *request) reply {
	delete(s.resources, r.resourceID())
	return reply{status: http.StatusOK}
}
