package console

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/service"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

// An editor is a target's settings, with whatever has been typed over them.
type editor struct {
	sheet
	service.Reading
	origins map[workload.Key]store.Origin
	// imported has the variables that each of its Uses gives, where that is an envFrom.
	imported map[int][]string
}

func (v *visit) target() error {
	now, err := v.vitals(v.id())
	if err != nil {
		return err
	}
	s, err := v.status(now)
	if err != nil {
		return err
	}
	e := editor{Reading: now.Reading}
	if now.unread { // it has gone, or its platform is down
		last, _ := v.Service.ReadAt(v.ctx, v.by, v.id(), new(time.Now())) // it may never have been seen
		return v.show(unreadPage(v, s, last))
	} else if e.sheet, err = v.sheet(now.Target.ID); err != nil {
		return err
	} else if e.p.id != "" && e.p.ask("target") != now.Target.ID {
		return invalid("that draft is not for this target")
	}
	e.imported, e.origins = v.Service.Imported(v.ctx, v.by, now.State.Uses), map[workload.Key]store.Origin{}
	blamed, err := v.Service.BlameOf(v.ctx, v.by, now.Reading)
	if _, unrecorded := errors.AsType[*service.Error](err); err != nil && !unrecorded {
		return err
	}
	for _, b := range blamed {
		if workload.Equivalent(e.State.Workload.Get(b.Key), &b.Setting) { // a value that is being written has no author yet
			e.origins[b.Key] = b.Origin
		}
	}
	return v.show(targetPage(e, s))
}

// version changes with what the editor shows of the target.
func (e editor) version() string {
	var latest time.Time
	for _, origin := range e.origins {
		if origin.Since.After(latest) {
			latest = origin.Since
		}
	}
	return digest(fmt.Sprint(e.ETag, len(e.State.Workload.Secrets), len(e.origins), latest.UnixMicro()))
}

// began returns when the values under the draft were first shown.
func (e editor) began() string {
	if len(e.p.Draft) > 0 {
		return e.p.ask("began")
	}
	return time.Now().UTC().Format(time.RFC3339Nano)
}

func (e editor) mayEdit(key workload.Key) bool {
	return e.by.WhyNotEdit(e.Target.Ref, workload.Operation{Key: key}) == ""
}

func (e editor) mayAddSecrets() bool {
	return e.by.Is(access.Editor, e.Target.Ref) && e.by.HasAnywhere(access.Secrets)
}

// A row is one live variable or secret in the editor.
type row struct {
	subject
	shown service.Shown
	// kind and text fill its fields. The text is empty, with a hint, where a field could not or must not hold the content.
	kind, text, hint string
}

func (e editor) rows(group, container string, settings []workload.Setting) (rows []row) {
	for i, s := range settings {
		if slices.ContainsFunc(settings[i+1:], func(later workload.Setting) bool { return later.Name == s.Name }) {
			continue // the last is in effect
		}
		r := row{subject: subject{group, container, s.Name}, shown: e.Service.Show(e.Target, s), kind: asText}
		switch description, _ := content(r.shown); {
		case r.shown.Masked:
			r.kind, r.hint = asMasked, "Masked. Type to replace it"
		case s.Secret != nil:
			r.kind, r.text = asReference, r.shown.KeyVaultURL+" "+r.shown.Identity
		case r.shown.Value != nil:
			r.text = *r.shown.Value
		case s.ValueFrom == nil:
			r.kind, r.text = asReference, s.SecretRef
		case s.ValueFrom.SecretKeyRef != nil:
			r.kind, r.text = asReference, keyRefText(s.ValueFrom.SecretKeyRef)
		default:
			r.hint = "From " + description + ". Type to replace it"
		}
		rows = append(rows, r)
	}
	return rows
}

// kindsOf returns those that a row can be given, with their names. What is masked stays so, whatever it is set to.
func kindsOf(s subject, live string) [][2]string {
	switch {
	case s.key("").Kind == workload.KindSecret:
		return [][2]string{{asMasked, "Value"}, {asReference, "Key Vault"}}
	case live == asMasked:
		return [][2]string{{asMasked, "Masked"}, {asReference, "Secret ref"}}
	}
	return [][2]string{{asText, "Text"}, {asMasked, "Masked"}, {asReference, "Secret ref"}}
}

// kindOf returns the kind that a row should show. One that was typed keeps the kind that it was typed as.
func (e editor) kindOf(r row) string {
	if e.p.Draft.touched(r.field("value")) {
		return e.p.Draft.get(r.field("kind"))
	}
	return e.typed(r.field("kind"), r.kind)
}

// additions returns the new rows of a subject, with what was typed for those of a group that have gone since.
func (e editor) additions(added subject, group string) []newRow {
	d := e.p.Draft
	rows := d.newRows(added)
	for _, s := range d.subjects() {
		if s.group == group && s.container == added.container && e.State.Workload.Get(s.key(s.name)) == nil && d.get(s.field("remove")) == "" {
			rows = append(rows, newRow{s.name, d.get(s.field("kind")), d.get(s.field("value"))})
		}
	}
	return rows
}

// usersOf says what uses a secret.
func (e editor) usersOf(name string) string {
	var users []string
	for _, u := range e.State.Uses {
		if u.Name == name {
			users = append(users, "Used by "+u.By+".")
		}
	}
	return strings.Join(users, " ")
}

// A probeForm is one probe in a form. Its probe is nil if there is none yet.
type probeForm struct {
	subject
	probe  *workload.Probe
	masked bool
	live   map[string]string
	// handlers are those that the platform can run. A site's probe is only a path.
	handlers []string
	isSite   bool
}

// probes returns those that the container has, or can be given.
func (e editor) probes(c workload.Container) (forms []probeForm) {
	d, w := e.Service.Describe(e.Target), e.State.Workload
	sample := &workload.Probe{Exec: &workload.Exec{Command: []string{"true"}}}
	if slices.Contains(d.ProbeHandlers, "httpGet") {
		sample = &workload.Probe{HTTPGet: &workload.HTTPGet{Path: new("/")}}
	}
	for _, name := range workload.ProbeNames {
		f := probeForm{subject: subject{groupProbe, c.Name, name}, handlers: d.ProbeHandlers, isSite: w.IsSite}
		if s := w.Get(f.key(name)); s != nil {
			shown := e.Service.Show(e.Target, *s)
			f.probe, f.masked = shown.Probe, shown.Masked
		}
		_, refusals := d.Judge(e.Target.Kind, []workload.Operation{{Key: f.key(name), Set: &workload.Setting{Name: name, Probe: sample}}})
		if f.live = probeFields(cmp.Or(f.probe, w.ProbeDefaults)); f.probe != nil || e.mayEdit(f.key(name)) && !c.Init && refusals == nil {
			forms = append(forms, f)
		}
	}
	return forms
}

// meaning is that of the numbers that the form holds.
func (s sheet) meaning(f probeForm) string {
	if f.isSite {
		return "This is the site's health check. App Service asks each instance every minute, and takes one that keeps failing out of rotation."
	}
	var p workload.Probe
	for _, t := range timings {
		_ = t.read(s.typed(f.field(t.part), f.live[t.part]), &p) // one that is wrong has its own message
	}
	return meaning(f.name, &p)
}

func (f probeForm) checks() [][2]string {
	checks := [][2]string{{"httpGet", "HTTP request"}, {"https", "HTTPS request"}, {"tcpSocket", "TCP connection"}, {"grpc", "gRPC health"}, {"exec", "Command"}}
	return slices.DeleteFunc(checks, func(check [2]string) bool {
		return f.isSite && check[0] == "https" || !slices.Contains(f.handlers, strings.Replace(check[0], "https", "httpGet", 1))
	})
}
