package armsim

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"time"
)

// Add puts a resource in place from the body of a read. Fields that ARM always
// gives are filled in, and its revision is already running.
func (s *Sim) Add(body []byte) error {
	doc, err := parse(body)
	if err != nil {
		return err
	}
	id := text(doc, "id")
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.opts.Now()
	if strings.Contains(strings.ToLower(id), "/microsoft.web/sites/") {
		s.addSite(doc, now)
		return nil
	} else if strings.Count(id, "/") != 8 {
		return fmt.Errorf("%q is not the id of an app, a job or a site", id)
	}
	res := newResource(id)
	s.stamp(res, "deployer", now)
	res.properties()["provisioningState"] = "Succeeded"
	overlay(res.doc, doc)
	if res.secrets = takeValues(res.doc, nil); !res.job {
		rev := &revision{template: clone(res.template()), runs: res.resolved(res.template()), created: now, starts: now, active: true}
		if rev.name = text(res.properties(), "latestRevisionName"); rev.name == "" {
			rev.name = res.name() + "--" + cmp.Or(text(rev.template, "revisionSuffix"), "initial")
			res.properties()["latestRevisionName"] = rev.name
		}
		if s.opts.Fate != nil {
			rev.fate = s.opts.Fate(res.name(), rev.runs)
		}
		res.revisions = []*revision{rev}
	}
	s.resources[strings.ToLower(id)] = res
	return nil
}

// overlay is a merge patch that keeps nulls.
func overlay(target, source object) {
	for name, value := range source {
		if child, ok := value.(object); ok && at(target, name) != nil {
			overlay(at(target, name), child)
		} else {
			target[name] = value
		}
	}
}

// SetTimes replaces OperationTime and ReadyTime for later writes.
func (s *Sim) SetTimes(operation, ready time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.opts.OperationTime, s.opts.ReadyTime = operation, ready
}

// Remove deletes a resource.
func (s *Sim) Remove(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.resources, strings.ToLower(id))
	delete(s.sites, strings.ToLower(id))
}

// with runs do on a resource that must exist.
func (s *Sim) with(id string, do func(*resource, time.Time)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.opts.Now()
	res := s.find(id, now)
	if res == nil {
		panic("armsim: there is no " + id)
	}
	do(res, now)
}

// Document returns what a read would.
func (s *Sim) Document(id string) (body []byte) {
	s.with(id, func(res *resource, _ time.Time) { body = encode(res.doc) })
	return body
}

// Containers returns a resource's containers, then its init containers. A site has
// one, where a connection string is named TYPE:NAME and the probe is the health check path.
func (s *Sim) Containers(id string) (containers []Container) {
	s.mu.Lock()
	if st := s.findSite(id, s.opts.Now()); st != nil {
		defer s.mu.Unlock()
		return st.view()
	}
	s.mu.Unlock()
	s.with(id, func(res *resource, _ time.Time) { containers = view(res.template()) })
	return containers
}

// Call makes a request as someone other than the caller under test, past any interception, and returns its status.
func (s *Sim) Call(method, path, body string) int {
	req, answer := httptest.NewRequestWithContext(context.Background(), method, path+"?api-version=2023-01-01", strings.NewReader(body)), httptest.NewRecorder()
	req.Header.Set("Authorization", "Bearer "+outsider)
	s.ServeHTTP(answer, req)
	return answer.Code
}

const outsider = "outsider"

// ActiveRevisions returns the names of an app's active revisions, oldest first.
func (s *Sim) ActiveRevisions(id string) (names []string) {
	s.with(id, func(res *resource, _ time.Time) {
		for _, rev := range res.revisions {
			if rev.active {
				names = append(names, rev.name)
			}
		}
	})
	return names
}

// Writes returns every write that was accepted, in order.
func (s *Sim) Writes() []Write {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.writes)
}

// Hold keeps a resource's operations in progress, or lets them end.
func (s *Sim) Hold(id string, held bool) {
	s.with(id, func(res *resource, _ time.Time) { res.held = held })
}

// SetActivity has an app scale, sleep, wake or run steadily.
func (s *Sim) SetActivity(id string, activity Activity) {
	s.with(id, func(res *resource, now time.Time) {
		if res.activity == Asleep {
			res.woke = now
		}
		res.activity = activity
	})
}

// An Edit is a change to an app's first container by someone other than the caller under test.
type Edit struct {
	By    string
	Image string
	// Set replaces or appends variables, and Remove drops them by name.
	Set    []EnvVar
	Remove []string
	// Secrets are set, or removed if they are empty.
	Secrets map[string]string
	// Takes is how long its operation stays in progress.
	Takes time.Duration
	// Within makes it part of the operation in progress, as when the platform adds a variable itself.
	Within bool
}

// Edit makes an edit in one step, and reports false if an operation is in the way.
func (s *Sim) Edit(id string, edit Edit) (done bool) {
	s.with(id, func(res *resource, now time.Time) {
		if done = edit.Within == (res.operation != nil); !done {
			return
		}
		doc := clone(res.doc)
		template := at(doc, "properties", "template")
		edit.apply(objects(template, "containers")[0])
		if edit.Secrets != nil {
			editSecrets(doc, edit.Secrets)
		}
		if edit.Within {
			res.doc = doc
			return
		}
		if !res.job && !sameTemplate(res.template(), template) {
			template["revisionSuffix"] = ""
		}
		s.begin(res, doc, Write{By: cmp.Or(edit.By, outsider), At: now}, edit.Takes)
	})
	return done
}

func (e Edit) apply(container object) {
	env := slices.DeleteFunc(objects(container, "env"), func(v object) bool { return slices.Contains(e.Remove, text(v, "name")) })
	for _, v := range e.Set {
		entry := object{"name": v.Name, "value": v.Value}
		if v.SecretRef != "" {
			entry = object{"name": v.Name, "secretRef": v.SecretRef}
		}
		if i := slices.IndexFunc(env, func(old object) bool { return text(old, "name") == v.Name }); i >= 0 {
			env[i] = entry
		} else {
			env = append(env, entry)
		}
	}
	var list []any
	_ = json.Unmarshal(encode(env), &list) // to the form that parsing gives
	container["env"], container["image"] = list, cmp.Or(e.Image, text(container, "image"))
}
