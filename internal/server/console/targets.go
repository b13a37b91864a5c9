package console

import (
	"errors"
	"io"
	"maps"
	"mime"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/amend/amend/internal/files/envfile"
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
	var next string
	var findings []service.Finding
	if more {
		last := summaries[len(summaries)-1]
		next = link("/", "q", v.field("q"), "after", last.Name+" "+last.ID)
	} else if len(summaries) == 0 && v.field("q")+id == "" {
		findings, _ = v.Service.Doctor(v.ctx, v.by)
	}
	return v.show(targetsPage(v, summaries, next, findings))
}

// rolloutOfMatches returns the form of a rollout to what the search finds.
func (v *visit) rolloutOfMatches(listed []store.Summary) string {
	var kinds []string
	for _, g := range listed {
		kinds = append(kinds, g.Kind)
	}
	return "/rollouts/new?" + url.Values{"pattern": {"**" + v.field("q") + "**"}, "kind": v.kindsToTick(kinds)}.Encode()
}

// kindsToTick returns the kinds that a selector must name to take those that a page lists, as well as the usual ones.
func (v *visit) kindsToTick(listed []string) []string {
	var usual, optedIn []string
	for _, d := range v.Service.Platforms() {
		for _, kind := range slices.Sorted(maps.Keys(d.Kinds)) {
			if d.OptIn[kind] == "" {
				usual = append(usual, kind)
			} else if slices.Contains(listed, kind) {
				optedIn = append(optedIn, kind)
			}
		}
	}
	if optedIn == nil {
		return nil
	}
	return append(usual, optedIn...)
}

func (v *visit) doctor() error {
	findings, ready := v.Service.Doctor(v.ctx, v.by)
	paused, _ := v.Service.Paused(v.ctx) // the database has a finding of its own
	return v.show(doctorPage(v, findings, ready, paused))
}

func (v *visit) pauseAll() error {
	note, err := v.note()
	if err == nil {
		err = v.Service.SetPaused(v.ctx, v.by, v.field("do") == "pause", note)
	}
	if err != nil {
		return err
	}
	return v.redirect("/doctor")
}

// control pauses or resumes a target, or abandons its write.
func (v *visit) control() error {
	note, err := v.note()
	if action := v.field("do"); err == nil && action == "abandon" {
		_, err = v.Service.Abandon(v.ctx, v.by, v.id(), note)
	} else if err == nil {
		_, err = v.Service.SetTargetPaused(v.ctx, v.by, v.id(), action == "pause", note)
	}
	if err != nil {
		return err
	}
	return v.redirect("/targets/" + url.PathEscape(v.id()))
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

// exportTarget gives one container's variables as a file, in which masked values are only named.
func (v *visit) exportTarget() error {
	reading, err := v.Service.Read(v.ctx, v.by, v.id())
	if err != nil {
		return err
	}
	entries := []envfile.Entry{}
	for key, s := range reading.State.Workload.Variables {
		if key.Container != v.field("container") {
			continue
		} else if v.Service.Show(reading.Target, *s).Masked {
			entries = append(entries, envfile.Entry{Name: s.Name, Masked: true})
		} else {
			entries = append(entries, envfile.NewEntry(*s))
		}
	}
	text, extension := envfile.Dotenv(entries), ".env"
	if v.field("format") == "json" {
		text, extension = envfile.JSON(entries), ".json"
	}
	v.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	v.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": reading.Target.Name + extension}))
	_, _ = io.WriteString(v.w, text)
	return nil
}

// A past is a target at a time, beside what it is now.
type past struct {
	at time.Time
	service.Reading
	since []workload.Edit
	// unread says why there is no present to compare it with, and fault what is wrong with the time.
	unread, fault string
}

func (v *visit) past() (err error) {
	var p past
	if p.Target, err = v.Service.Target(v.ctx, v.by, v.id()); err != nil {
		return err
	}
	if v.field("at") == "" {
		return v.redirect(link(v.r.URL.EscapedPath(), "at", time.Now().UTC().Format(time.RFC3339Nano)))
	} else if p.at, err = parseTime(v.field("at")); p.at.After(time.Now()) {
		err = invalid("that time has not come yet")
	}
	var then service.Reading
	if err == nil {
		then, err = v.Service.ReadAt(v.ctx, v.by, v.id(), &p.at)
	}
	if refusal, ok := errors.AsType[*service.Error](err); ok {
		p.fault = refusal.Detail
		return v.render(v.Explain(v.ctx, err).Status, pastPage(v, p))
	} else if err != nil {
		return err
	}
	p.Reading = then
	if compared, err := v.Service.Compare(v.ctx, v.by, service.Side{Target: v.id(), At: &p.at}, service.Side{Target: v.id()}); err != nil {
		p.unread = v.Explain(v.ctx, err).Detail
	} else {
		p.since, p.Target = compared.Edits, compared.Target
	}
	return v.show(pastPage(v, p))
}
