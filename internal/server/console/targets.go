package console

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/service"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

func (v *visit) targets() error {
	name, id, _ := strings.Cut(v.field("after"), " ")
	summaries, more, err := v.Service.Summaries(v.ctx, v.by, store.TargetQuery{Search: v.field("q"), AfterName: name, AfterID: id, Limit: pageSize})
	if err != nil {
		return err
	}
	next := ""
	if more {
		last := summaries[len(summaries)-1]
		next = link("/", "q", v.field("q"), "after", last.Name+" "+last.ID)
	}
	return v.show(targetsPage(v, summaries, next))
}

// An editor is a target's page: what is live, with whatever has been typed over it.
type editor struct {
	*visit
	service.Reading
	origins map[workload.Key]store.Origin
	// imported has the variables that each of its Uses gives, where that is an envFrom.
	imported  map[int][]string
	draft     draft
	allPaused bool
	// problem says why the draft came back, and meanwhile what made it stale.
	problem   string
	meanwhile []workload.Edit
}

func (v *visit) target() error {
	reading, err := v.Service.Read(v.ctx, v.by, v.id())
	if _, refused := errors.AsType[*service.Error](err); refused { // it has gone, or its platform is down
		if last, pastErr := v.Service.ReadAt(v.ctx, v.by, v.id(), new(time.Now())); pastErr == nil {
			return v.show(pastPage(v, past{at: time.Now(), Reading: last, unread: err.Error()}))
		}
	}
	if err != nil {
		return err
	}
	return editor{visit: v}.open(reading, http.StatusOK)
}

func (e editor) open(reading service.Reading, status int) (err error) {
	e.Reading, e.imported = reading, e.Service.Imported(e.ctx, e.by, reading.State.Uses)
	if e.allPaused, err = e.Service.Paused(e.ctx); err != nil {
		return err
	}
	blamed, err := e.Service.BlameOf(e.ctx, e.by, e.Reading)
	if _, unrecorded := errors.AsType[*service.Error](err); err != nil && !unrecorded {
		return err
	}
	e.origins = map[workload.Key]store.Origin{}
	for _, b := range blamed {
		if workload.Equivalent(e.State.Workload.Get(b.Key), &b.Setting) { // a value that is being written has no author yet
			e.origins[b.Key] = b.Origin
		}
	}
	return e.render(status, targetPage(e))
}

func (e editor) mayEdit(key workload.Key) bool { return e.by.Covers(access.Editor, e.Target.Ref, key) }

// aboutSecret says what uses a secret, and who last set it.
func (e editor) aboutSecret(key workload.Key) string {
	var sentences []string
	for _, u := range e.State.Uses {
		if u.Name == key.Name {
			sentences = append(sentences, "Used by "+u.By+".")
		}
	}
	if origin := e.origins[key]; origin.Change != nil {
		sentences = append(sentences, "Set by "+who(origin.Change.Actor)+", "+ago(origin.Since)+".")
	} else if origin.Outside {
		sentences = append(sentences, "Added outside Amend, "+ago(origin.Since)+".")
	}
	return strings.Join(sentences, " ")
}

// typed returns what a field should hold.
func (e editor) typed(field, live string) string {
	if e.draft.touched(field) {
		return e.draft.get(field)
	}
	return live
}

// A row is one live variable in the editor.
type row struct {
	subject
	key   workload.Key
	shown service.Shown
	// kind and text fill its fields. The text is empty, with a hint, where a field could not or must not hold the content.
	kind, text, hint string
}

func (e editor) rows(c workload.Container) (rows []row) {
	for i, s := range c.Env {
		if slices.ContainsFunc(c.Env[i+1:], func(later workload.Setting) bool { return later.Name == s.Name }) {
			continue // the last is in effect
		}
		r := row{subject: subject{groupVariable, c.Name, s.Name}, key: workload.Key{Container: c.Name, Kind: workload.KindEnv, Name: s.Name}, shown: e.Service.Show(e.Target, s), kind: asText}
		switch description, _ := content(r.shown); {
		case r.shown.Masked:
			r.kind, r.hint = asMasked, "Masked. Type to replace it"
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

// kindOf returns the kind that a row should show. One that was typed keeps the kind that it was typed as.
func (e editor) kindOf(r row) string {
	if e.draft.touched(r.field("value")) {
		return e.draft.get(r.field("kind"))
	}
	return e.typed(r.field("kind"), r.kind)
}

// additions returns a container's new rows, with what was typed for variables that have gone since, and one to fill in.
func (e editor) additions(c workload.Container) []newRow {
	rows := e.draft.newRows(c.Name)
	for _, s := range e.draft.subjects() {
		gone := e.State.Workload.Get(workload.Key{Container: c.Name, Kind: workload.KindEnv, Name: s.name}) == nil
		if s.group == groupVariable && s.container == c.Name && gone && e.draft.get(s.field("remove")) == "" {
			rows = append(rows, newRow{s.name, e.draft.get(s.field("kind")), e.draft.get(s.field("value"))})
		}
	}
	return append(rows, newRow{})
}

// A probeForm is one probe in the editor. Its probe is nil if there is none yet.
type probeForm struct {
	subject
	key    workload.Key
	probe  *workload.Probe
	masked bool
	live   map[string]string
}

func (e editor) probes(c workload.Container) (forms []probeForm) {
	for _, name := range workload.ProbeNames {
		f := probeForm{subject: subject{groupProbe, c.Name, name}, key: workload.Key{Container: c.Name, Kind: workload.KindProbe, Name: name}}
		if s := e.State.Workload.Get(f.key); s != nil {
			shown := e.Service.Show(e.Target, *s)
			f.probe, f.masked = shown.Probe, shown.Masked
		}
		if f.live = probeFields(f.probe); f.probe != nil || e.mayEdit(f.key) && !c.Init && (!e.State.Workload.IsSite || f.name == workload.Readiness) {
			forms = append(forms, f)
		}
	}
	return forms
}

// meaning is that of the numbers that the form holds.
func (e editor) meaning(f probeForm) string {
	if e.State.Workload.IsSite {
		return "This is the site's health check. App Service asks each instance every minute, and takes one that keeps failing out of rotation."
	}
	var p workload.Probe
	for _, t := range timings {
		_ = t.read(e.typed(f.field(t.part), f.live[t.part]), &p) // one that is wrong has its own message
	}
	return meaning(f.name, &p)
}

func (e editor) checks() [][2]string {
	checks := [][2]string{{"httpGet", "HTTP request"}, {"https", "HTTPS request"}, {"tcpSocket", "TCP connection"}, {"grpc", "gRPC health"}, {"exec", "Command"}}
	return slices.DeleteFunc(checks, func(check [2]string) bool {
		return e.State.Workload.IsSite && check[0] == "https" || !slices.Contains(e.Service.Describe(e.Target).ProbeHandlers, strings.Replace(check[0], "https", "httpGet", 1))
	})
}

func keyText(key workload.Key) string { return string(key.Kind) + "|" + key.Container + "|" + key.Name }

func (v *visit) reveal() error {
	parts := strings.SplitN(v.r.PostForm.Get("key"), "|", 3)
	if len(parts) < 3 {
		return invalid("the form does not say what to reveal")
	}
	s, err := v.Service.Reveal(v.ctx, v.by, service.RevealRequest{Target: v.id(), ProposedBy: v.field("proposedBy"),
		Key: workload.Key{Kind: workload.Kind(parts[0]), Container: parts[1], Name: parts[2]}})
	if err != nil {
		return err
	}
	text, _ := s.Literal()
	if s.Probe != nil {
		text = describeProbe(s.Probe)
	}
	return v.show(revealedPage(v, s.Name, text))
}

// A past is a target at a time, beside what it is now.
type past struct {
	at time.Time
	service.Reading
	since []workload.Edit
	// unread says why there is no present to compare it with.
	unread string
}

func (v *visit) past() (err error) {
	var p past
	if p.at, err = parseTime(v.field("at")); err != nil {
		return err
	} else if p.at.IsZero() {
		return v.redirect("/targets/" + url.PathEscape(v.id()))
	}
	if p.Reading, err = v.Service.ReadAt(v.ctx, v.by, v.id(), &p.at); err != nil {
		return err
	}
	compared, err := v.Service.Compare(v.ctx, v.by, service.Side{Target: v.id(), At: &p.at}, service.Side{Target: v.id()})
	if _, refused := errors.AsType[*service.Error](err); refused {
		p.unread = err.Error()
	} else if err != nil {
		return err
	} else {
		p.since, p.Target = compared.Edits, compared.Target
	}
	return v.show(pastPage(v, p))
}
