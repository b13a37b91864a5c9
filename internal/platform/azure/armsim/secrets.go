package armsim

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
)

func secretsOf(doc object) []object {
	return objects(at(doc, "properties", "configuration"), "secrets")
}

// takeValues moves the secrets' values out of a document, since a read gives names only. One that has none keeps what it had.
func takeValues(doc object, had map[string]string) map[string]string {
	values := map[string]string{}
	for _, secret := range secretsOf(doc) {
		name := text(secret, "name")
		values[name] = cmp.Or(text(secret, "value"), had[name], "value of "+name)
		if address := text(secret, "keyVaultUrl"); address != "" {
			values[name] = "value at " + address
		}
		maps.DeleteFunc(secret, func(field string, content any) bool { return field == "value" || content == "" })
	}
	if configuration := at(doc, "properties", "configuration"); len(values) == 0 && configuration["secrets"] != nil {
		configuration["secrets"] = nil
	}
	return values
}

// listSecrets gives them in no fixed order, and a reference with the value that it leads to.
func (s *Sim) listSecrets(r *request, res *resource) reply {
	then, secrets := res.asOf(r.now.Add(-r.lag)), []object{}
	for _, secret := range secretsOf(clone(then.doc)) {
		secret["value"] = then.secrets[text(secret, "name")]
		secrets = append(secrets, secret)
	}
	rand.Shuffle(len(secrets), func(i, j int) { secrets[i], secrets[j] = secrets[j], secrets[i] })
	return ok(object{"value": secrets})
}

var secretName = regexp.MustCompile(`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`)

// secretsRefusal returns ARM's answer to the secrets of a request, which would lead to doc, or nil.
func (res *resource) secretsRefusal(sent, doc object) *reply {
	for _, secret := range secretsOf(sent) {
		if name := text(secret, "name"); !secretName.MatchString(name) {
			return new(failure(http.StatusBadRequest, "ContainerAppInvalidSecretName", fmt.Sprintf("'%s' is not a valid name.", name)))
		} else if (text(secret, "value") == "") == (text(secret, "keyVaultUrl") == "") {
			return new(failure(http.StatusBadRequest, "ContainerAppSecretInvalid", fmt.Sprintf("Secret '%s' needs a value or a reference.", name)))
		}
	}
	for _, rev := range res.revisions {
		for _, c := range view(rev.template) {
			for _, v := range c.Env {
				_, existed := res.secrets[v.SecretRef]
				if rev.active && existed && !slices.ContainsFunc(secretsOf(doc), func(s object) bool { return s["name"] == v.SecretRef }) {
					return new(failure(http.StatusBadRequest, "ContainerAppSecretInUse", fmt.Sprintf("Revision %s uses the secret '%s'.", rev.name, v.SecretRef)))
				}
			}
		}
	}
	return nil
}

// resolved returns a template's containers as a replica that starts now would have them.
func (res *resource) resolved(template object) []Container {
	containers := view(template)
	for _, c := range containers {
		for i, v := range c.Env {
			if v.SecretRef != "" {
				c.Env[i].Value = res.secrets[v.SecretRef]
			}
		}
	}
	return containers
}

// restart answers at once. The old replica is listed for a while yet.
func (s *Sim) restart(r *request, _ *resource, rev *revision) reply {
	rev.restartDue = r.now.Add(s.opts.ReadyTime)
	return ok("Restart succeeded")
}

func (s *Sim) advanceRestarts(res *resource, now time.Time) {
	for _, rev := range res.revisions {
		if due := rev.restartDue; !due.IsZero() && !now.Before(due) {
			rev.restartDue, rev.restarted, rev.starts, rev.runs = time.Time{}, due, due.Add(s.opts.ReadyTime), res.resolved(rev.template)
			if rev.restarts++; s.opts.Fate != nil {
				rev.fate = s.opts.Fate(res.name(), rev.runs)
			}
		}
	}
}

func getAuthConfig(_ *request, res *resource) reply {
	if res.auth == nil {
		return failure(http.StatusNotFound, "AuthConfigNotFound", "The app has no authentication.")
	}
	return ok(res.auth)
}

// needs has a route refused while its role action is withheld.
func (s *Sim) needs(action string, handle handler) handler {
	return func(r *request) reply {
		if i := slices.IndexFunc(s.withheld, func(withheld string) bool { return strings.HasSuffix(withheld, "/"+action) }); i >= 0 {
			return failure(http.StatusForbidden, "AuthorizationFailed", fmt.Sprintf("The client does not have authorization to perform action '%s'.", s.withheld[i]))
		}
		return handle(r)
	}
}

func (s *Sim) listPermissions(r *request) reply {
	return s.page(r, []object{{"actions": []string{"*"}, "notActions": s.withheld, "dataActions": []string{}, "notDataActions": []string{}}})
}

// Withhold takes optional role actions from every caller, and gives back any others.
func (s *Sim) Withhold(actions ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.withheld = actions
}

// SetAuthConfig gives an app its authentication, from the body of a read.
func (s *Sim) SetAuthConfig(id string, body []byte) (err error) {
	s.with(id, func(res *resource, _ time.Time) { res.auth, err = parse(body) })
	return err
}

// Secrets returns a resource's secrets by name.
func (s *Sim) Secrets(id string) (secrets map[string]string) {
	s.with(id, func(res *resource, _ time.Time) { secrets = maps.Clone(res.secrets) })
	return secrets
}

// Running returns the value that a variable of the first container has in each active revision, oldest first.
func (s *Sim) Running(id, variable string) (values []string) {
	s.with(id, func(res *resource, _ time.Time) {
		for _, rev := range res.revisions {
			if rev.active {
				values = append(values, rev.runs[0].Value(variable))
			}
		}
	})
	return values
}

// editSecrets sets each, or removes it if its value is empty.
func editSecrets(doc object, edits map[string]string) {
	var list []any
	for _, secret := range secretsOf(doc) {
		if _, edited := edits[text(secret, "name")]; !edited {
			list = append(list, secret)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(edits)) {
		if edits[name] != "" {
			list = append(list, object{"name": name, "value": edits[name]})
		}
	}
	ensure(ensure(doc, "properties"), "configuration")["secrets"] = list
}
