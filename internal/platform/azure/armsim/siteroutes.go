package armsim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

func (s *Sim) siteRoutes() map[string]handler {
	const provider = "/providers/microsoft.web/sites"
	const group = "/subscriptions/{subscription}/resourcegroups/{group}" + provider
	routes := map[string]handler{
		"GET /subscriptions/{subscription}" + provider: s.needs("sites/read", s.listSites),
		"GET " + group:                                           s.needs("sites/read", s.listSites),
		"GET " + group + "/{name}/slots":                         s.withSite("slots/read", s.listSlots),
		"GET " + group + "/{name}/config/slotconfignames":        s.withSite("config/read", getSticky),
		"PUT " + group + "/{name}/config/slotconfignames":        s.withSite("config/write", putSticky),
		"POST " + group + "/{name}/slots/{slot}/applyslotconfig": s.withSite("applySlotConfig/action", s.previewSwap),
		"POST " + group + "/{name}/slots/{slot}/resetslotconfig": s.withSite("resetSlotConfig/action", s.cancelPreview),
		"POST " + group + "/{name}/slots/{slot}/slotsswap":       s.withSite("slotsswap/action", s.beginSwap),
	}
	for _, one := range []string{group + "/{name}", group + "/{name}/slots/{slot}"} {
		maps.Copy(routes, map[string]handler{
			"GET " + one: s.withSite("sites/read", getSite),
			"POST " + one + "/config/appsettings/list":       s.withSite("config/list/action", s.listSettings),
			"POST " + one + "/config/connectionstrings/list": s.withSite("config/list/action", listConnections),
			"PUT " + one + "/config/appsettings":             s.withSite("config/write", s.unlocked(s.putSettings)),
			"PUT " + one + "/config/connectionstrings":       s.withSite("config/write", s.unlocked(s.putConnections)),
			"GET " + one + "/config/web":                     s.withSite("config/read", getWebConfig),
			"PATCH " + one + "/config/web":                   s.withSite("config/write", s.unlocked(s.patchWebConfig)),
			"GET " + one + "/config/configreferences/{list}": s.withSite("config/read", s.listReferences),
			"POST " + one + "/restart":                       s.withSite("sites/restart/action", s.unlocked(s.postRestart)),
			"POST " + one + "/stop":                          s.withSite("stop/action", s.postStop),
			"GET " + one + metricsPath:                       s.withSite("metrics/read", s.siteMetrics),
		})
	}
	return routes
}

type siteHandler func(*request, *site) reply

func (s *Sim) withSite(action string, handle siteHandler) handler {
	return s.needs(action, func(r *request) reply {
		id := fmt.Sprintf("/subscriptions/%s/resourcegroups/%s/providers/microsoft.web/sites/%s", r.param("subscription"), r.param("group"), r.param("name"))
		if slot := r.param("slot"); slot != "" {
			id += "/slots/" + slot
		}
		if st := s.findSite(id, r.now); st != nil {
			return handle(r, st)
		}
		return failure(http.StatusNotFound, "ResourceNotFound", fmt.Sprintf("'%s' was not found in resource group '%s'.", r.param("name"), r.param("group")))
	})
}

// siteFailure is in the capitalised form that this provider uses.
func siteFailure(status int, code, extendedCode, message string) reply {
	return reply{status: status, body: object{"Code": code, "Message": message,
		"Details": []object{{"Message": message}, {"Code": code}, {"ErrorEntity": object{"ExtendedCode": extendedCode, "Code": code, "Message": message}}}}}
}

func (s *Sim) unlocked(handle siteHandler) siteHandler {
	return func(r *request, st *site) reply {
		if st.swapWith != nil {
			return siteFailure(http.StatusTooManyRequests, "429", "59206", "The site is locked by another operation.")
		}
		return handle(r, st)
	}
}

func (s *Sim) sitesWhere(r *request, wanted func(*site) bool) reply {
	var items []object
	for _, id := range slices.Sorted(maps.Keys(s.sites)) {
		if st := s.findSite(id, r.now); wanted(st) {
			items = append(items, st.body(st.content))
		}
	}
	return s.page(r, items)
}

func (s *Sim) listSites(r *request) reply {
	return s.sitesWhere(r, func(st *site) bool { return strings.HasPrefix(st.key(), r.scope()) && st.key() == st.parentKey() })
}

func (s *Sim) listSlots(r *request, parent *site) reply {
	return s.sitesWhere(r, func(st *site) bool { return st != parent && st.parentKey() == parent.key() })
}

func getSite(r *request, st *site) reply {
	return reply{status: http.StatusOK, header: st.etag(st.asOf(r)), body: st.body(st.asOf(r))}
}

func withProperties(properties any) reply { return ok(object{"properties": properties}) }

func (s *Sim) listSettings(r *request, st *site) reply {
	if st.previewing != nil {
		return withProperties(s.swapped(st.previewing, st).settings)
	}
	return withProperties(st.asOf(r).settings)
}

func listConnections(r *request, st *site) reply { return withProperties(st.asOf(r).connections) }

func sent[T any](r *request) (properties T, ok bool) {
	var body struct{ Properties T }
	err := json.Unmarshal(r.body, &body)
	return body.Properties, err == nil
}

var (
	badBody      = failure(http.StatusBadRequest, "InvalidRequestContent", "The body cannot be read.")
	notOnLinux   = regexp.MustCompile(`[:-]`)
	keyVaultText = regexp.MustCompile(`^@Microsoft\.KeyVault\(`)
)

// putSettings takes no notice of If-Match, and answers with the ETag from before the write.
func (s *Sim) putSettings(r *request, st *site) reply {
	c, seen, readable := st.content, map[string]bool{}, false
	if c.settings, readable = sent[map[string]string](r); !readable {
		return badBody
	}
	for name := range c.settings {
		if seen[strings.ToLower(name)] {
			return siteFailure(http.StatusConflict, "Conflict", "01013", fmt.Sprintf("Parameter with name %s already exists.", name))
		} else if seen[strings.ToLower(name)] = true; st.properties()["reserved"] == true && notOnLinux.MatchString(name) || name == "FUNCTIONS_WORKER_RUNTIME" && st.properties()["sku"] == "FlexConsumption" {
			return siteFailure(http.StatusBadRequest, "BadRequest", "04072", fmt.Sprintf("AppSetting with name '%s' is not allowed.", name))
		}
	}
	before := st.etag(st.content)
	s.store(st, c, Write{By: r.caller, Body: r.body, At: r.now})
	return reply{status: http.StatusOK, header: before, body: object{"properties": c.settings}}
}

func (s *Sim) putConnections(r *request, st *site) reply {
	c, readable := st.content, false
	if c.connections, readable = sent[map[string]Connection](r); !readable {
		return badBody
	}
	s.store(st, c, Write{By: r.caller, Body: r.body, At: r.now})
	return reply{status: http.StatusOK, header: st.etag(st.content), body: object{"properties": c.connections}}
}

func getWebConfig(r *request, st *site) reply {
	config := object{"appSettings": nil, "healthCheckPath": nil}
	if path := st.asOf(r).healthPath; path != "" {
		config["healthCheckPath"] = path
	}
	return withProperties(config)
}

// patchWebConfig keeps what is left out, but a list of settings replaces them all.
func (s *Sim) patchWebConfig(r *request, st *site) reply {
	c := st.content
	config, readable := sent[struct {
		HealthCheckPath *string
		AppSettings     []EnvVar
	}](r)
	if !readable {
		return badBody
	}
	if c.healthPath = *cmp.Or(config.HealthCheckPath, &c.healthPath); config.AppSettings != nil {
		c.settings = map[string]string{}
		for _, v := range config.AppSettings {
			c.settings[v.Name] = v.Value
		}
	}
	s.store(st, c, Write{By: r.caller, Body: r.body, At: r.now})
	answer := getWebConfig(r, st)
	answer.header = st.etag(st.content)
	return answer
}

// listReferences knows of no secret whose name has "missing" in it.
func (s *Sim) listReferences(r *request, st *site) reply {
	values := st.settings
	if r.param("list") == "connectionstrings" {
		values = map[string]string{}
		for name, c := range st.connections {
			values[name] = c.Value
		}
	}
	var items []object
	for _, name := range slices.Sorted(maps.Keys(values)) {
		status := "Resolved"
		if r.now.Before(st.processes[len(st.processes)-1].replaces) {
			status = "Initialized"
		} else if strings.Contains(values[name], "missing") {
			status = "SecretNotFound"
		}
		if keyVaultText.MatchString(values[name]) {
			items = append(items, object{"name": name, "properties": object{"reference": values[name], "status": status}})
		}
	}
	return s.page(r, items)
}

// postRestart is not known to move the ETag, so here it does not.
func (s *Sim) postRestart(r *request, st *site) reply {
	s.writes = append(s.writes, Write{ID: st.key(), By: r.caller, At: r.now, Before: st.view(), After: st.view()})
	s.restartSite(st, r.now)
	return reply{status: http.StatusOK}
}

func (s *Sim) postStop(r *request, st *site) reply {
	st.properties()["state"] = "Stopped"
	s.store(st, st.content, Write{By: r.caller, At: r.now})
	return reply{status: http.StatusOK, header: st.etag(st.content)}
}
