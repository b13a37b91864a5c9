package armsim

import (
	"maps"
	"net/http"
)

// These routes are called by tools that create and delete apps, and never by Amend.

// getEnvironment finds every managed environment that is asked for.
func (s *Sim) getEnvironment(r *request) reply {
	return ok(object{"id": r.URL.Path, "name": r.param("name"), "type": "Microsoft.App/managedEnvironments", "location": "West Europe",
		"properties": object{"provisioningState": "Succeeded"}})
}

func (s *Sim) listSecrets(_ *request, res *resource) reply {
	secrets := []object{}
	for _, secret := range objects(at(res.properties(), "configuration"), "secrets") {
		secret = clone(secret)
		maps.DeleteFunc(secret, func(_ string, field any) bool { return field == "" })
		secret["value"] = res.secrets[text(secret, "name")]
		secrets = append(secrets, secret)
	}
	return ok(object{"value": secrets})
}

func (s *Sim) remove(r *request) reply {
	delete(s.resources, r.resourceID())
	return reply{status: http.StatusOK}
}
