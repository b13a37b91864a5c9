package armsim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// A site is a web app, a function app or one of their slots.
type site struct {
	doc object
	content
	// sticky is on the parent alone, and is nil until it is written.
	sticky object
	// previewing is, on the source of a swap with preview, the slot whose sticky values it has meanwhile.
	previewing *site
	swapEnds   time.Time
	swapWith   *site
	swapSource bool
	// processes are those that it has started, oldest first, and past is what it has held.
	processes []process
	past      []pastContent
}

// content is what changes places in a swap. Its maps are replaced, never edited.
type content struct {
	settings    map[string]string
	connections map[string]Connection
	healthPath  string
	modified    time.Time
}

type pastContent struct {
	content
	until time.Time
}

// A Connection is one of a site's connection strings.
type Connection struct {
	Value string `json:"value"`
	Type  string `json:"type"`
}

// A process replaces the one before it at one time, and answers from a later one.
type process struct {
	fate            Fate
	replaces, ready time.Time
}

// siteSeed has what a read leaves null, under the names that creating a site takes.
type siteSeed struct {
	Properties struct {
		SiteConfig struct {
			AppSettings       []EnvVar
			ConnectionStrings []struct{ Name, ConnectionString, Type string }
			HealthCheckPath   string
		}
		StickySettings []string
	}
}

func (s *Sim) addSite(doc object, now time.Time) {
	var seed siteSeed
	_ = json.Unmarshal(encode(doc), &seed) // a field of another type is left empty
	parts, config := strings.Split(text(doc, "id"), "/"), seed.Properties.SiteConfig
	name := strings.Replace(strings.Join(parts[8:], "/"), "/slots/", "/", 1)
	st := &site{doc: object{"name": name, "type": "Microsoft.Web/sites" + strings.Repeat("/slots", len(parts)/11), "kind": "app", "location": "West Europe", "properties": object{
		"state": "Running", "sku": "Standard", "defaultHostName": strings.ReplaceAll(name, "/", "-") + ".azurewebsites.invalid"}},
		content: content{settings: map[string]string{}, connections: map[string]Connection{}, healthPath: config.HealthCheckPath, modified: now.Add(-time.Hour)}}
	overlay(st.doc, doc)
	delete(st.properties(), "stickySettings")
	st.properties()["siteConfig"], st.properties()["reserved"] = object{"appSettings": nil, "healthCheckPath": nil}, strings.Contains(text(st.doc, "kind"), "linux")
	for _, v := range config.AppSettings {
		st.settings[v.Name] = v.Value
	}
	for _, c := range config.ConnectionStrings {
		st.connections[c.Name] = Connection{c.ConnectionString, c.Type}
	}
	if names := seed.Properties.StickySettings; names != nil {
		st.sticky = clone(object{"appSettingNames": names, "connectionStringNames": []string{}, "azureStorageConfigNames": []string{}})
	}
	st.processes = []process{{fate: s.fateOf(st)}}
	s.sites[st.key()] = st
}

func (st *site) properties() object { return at(st.doc, "properties") }
func (st *site) key() string        { return strings.ToLower(text(st.doc, "id")) }
func (st *site) parentKey() string  { return strings.Join(strings.Split(st.key(), "/")[:9], "/") }

func (st *site) slotName() string {
	_, slot, _ := strings.Cut(text(st.doc, "name"), "/")
	return cmp.Or(slot, "Production")
}

// etag is its time as a Windows FILETIME. One that is hosted on Container Apps has none.
func (st *site) etag(c content) map[string]string {
	if strings.Contains(text(st.doc, "kind"), "azurecontainerapps") {
		return nil
	}
	return map[string]string{"ETag": fmt.Sprintf(`"%X"`, c.modified.UnixNano()/100+116_444_736_000_000_000)}
}

func (st *site) body(c content) object {
	doc := clone(st.doc)
	at(doc, "properties")["lastModifiedTimeUtc"] = c.modified.UTC().Format("2006-01-02T15:04:05.9999999")
	return doc
}

func (st *site) asOf(r *request) content {
	if i := slices.IndexFunc(st.past, func(p pastContent) bool { return p.until.After(r.now.Add(-r.lag)) }); i >= 0 && r.lag > 0 {
		return st.past[i].content
	}
	return st.content
}

func (c content) view() []Container {
	app := Container{Name: "app"}
	for _, name := range slices.Sorted(maps.Keys(c.settings)) {
		app.Env = append(app.Env, EnvVar{Name: name, Value: c.settings[name]})
	}
	for _, name := range slices.Sorted(maps.Keys(c.connections)) {
		app.Env = append(app.Env, EnvVar{Name: c.connections[name].Type + ":" + name, Value: c.connections[name].Value})
	}
	if c.healthPath != "" {
		app.Probes = []json.RawMessage{encode(c.healthPath)}
	}
	return []Container{app}
}

func (s *Sim) fateOf(st *site) Fate {
	if s.opts.Fate == nil {
		return Fate{}
	}
	return s.opts.Fate(text(st.doc, "name"), st.view())
}

// store is any write, even one that changes nothing: it moves the ETag, and restarts the site a little later.
func (s *Sim) store(st *site, c content, w Write) {
	w.ID, w.Before, w.After = st.key(), st.view(), c.view()
	c.modified = slices.MaxFunc([]time.Time{w.At, st.modified.Add(time.Microsecond)}, time.Time.Compare)
	st.past, st.content, s.writes = append(st.past[max(len(st.past)-15, 0):], pastContent{st.content, w.At}), c, append(s.writes, w)
	s.restartSite(st, w.At)
}

func (s *Sim) restartSite(st *site, now time.Time) {
	replaces := now.Add(s.opts.OperationTime)
	st.processes = append(st.processes, process{fate: s.fateOf(st), replaces: replaces, ready: replaces.Add(s.opts.ReadyTime)})
}

func (st *site) process(now time.Time) process {
	for _, p := range slices.Backward(st.processes) {
		if !p.replaces.After(now) {
			return p
		}
	}
	return st.processes[0]
}

func (s *Sim) findSite(id string, now time.Time) *site {
	for _, st := range s.sites {
		if st.swapWith != nil && !now.Before(st.swapEnds) {
			s.finishSwap(st)
		}
	}
	return s.sites[strings.ToLower(id)]
}
