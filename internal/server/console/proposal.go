package console

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/amend/amend/internal/service"
	"github.com/amend/amend/internal/store"
)

// The things that a form can ask for, in its field "ask".
const (
	askEdit          = "edit"
	askRestart       = "restart"
	askRevert        = "revert"
	askReapply       = "reapply"
	askRestore       = "restore"
	askPromote       = "promote"
	askRollout       = "rollout"
	askRevertRollout = "revert-rollout"
)

// A proposal is a change or a rollout that someone is putting together. The server keeps it, so
// that what was typed outlives any page. Once it is applied or discarded, no page can bring it back.
type proposal struct {
	// Ask has the form's plain fields, Draft its edits, and Options the fields of the review page.
	Ask, Options url.Values
	Draft        draft
	// Page names the load of the form that last wrote it. Version is new each time that a form does.
	Page, Version string
	// Faults and Problem say why it was last turned back.
	Faults  faults
	Problem string

	id      string
	savedAt time.Time
	// result is the page of what it became, or discarded.
	result string
}

const discarded = "discarded"

func (p *proposal) ask(name string) string { return strings.TrimSpace(p.Ask.Get(name)) }

// form returns the address of the form that edits it, if it has one.
func (p *proposal) form() string {
	switch p.ask("ask") {
	case askEdit:
		return link("/targets/"+url.PathEscape(p.ask("target")), "draft", p.id)
	case askRollout:
		return link("/rollouts/new", "draft", p.id)
	}
	return ""
}

// load returns the caller's proposal with an id, or the newest open one of a place. It is nil if there is none.
func (v *visit) load(id, place string) (*proposal, error) {
	stored, err := v.Store.Draft(v.ctx, v.by.Actor.ID, id, place)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	p := &proposal{id: stored.ID, savedAt: stored.SavedAt, result: stored.Result}
	if err == nil && p.result == "" {
		err = json.Unmarshal(stored.Content, p)
	}
	return p, err
}

func (v *visit) save(p *proposal) error {
	content, err := json.Marshal(p)
	if err != nil {
		return err
	}
	return v.Store.SaveDraft(v.ctx, store.Draft{ActorID: v.by.Actor.ID, ID: p.id, Place: p.ask("place"), Content: content})
}

// A sheet is a form, with the proposal that has been typed into it.
type sheet struct {
	*visit
	p *proposal
	// became is the page of the proposal that the address names, if that has been applied.
	became string
}

// sheet finds what the address names, or else what was last typed at a place.
func (v *visit) sheet(place string) (s sheet, err error) {
	s.visit = v
	if id := v.field("draft"); id != "" {
		s.p, err = v.load(id, "")
	} else {
		s.p, err = v.load("", place)
	}
	if s.p != nil && s.p.result != "" {
		s.became, s.p = strings.TrimPrefix(s.p.result, discarded), nil
	}
	if s.p == nil {
		s.p = &proposal{Ask: url.Values{"place": {place}}}
	}
	return s, err
}

// typed returns what a field of the draft should hold.
func (s sheet) typed(field, live string) string {
	if s.p.Draft.touched(field) {
		return s.p.Draft.get(field)
	}
	return live
}

var pageName = regexp.MustCompile(`^[A-Z2-7]{26}$`)

// posted returns the proposal that a form is to write. That is the one which it showed, unless
// that has been closed or another tab has written it since. Then it is one of the page's own.
func (v *visit) posted() (*proposal, error) {
	page := cmp.Or(pageName.FindString(v.field("page")), rand.Text())
	takes := func(p *proposal) bool {
		return p != nil && p.result == "" && (p.Page == page || p.Page == v.field("base"))
	}
	p, err := v.load(v.field("draft"), "")
	// Another tab can take over the page's own as well, so it has a row of ids.
	for id := page; err == nil && !takes(p); id = digest(id) {
		if p, err = v.load(id, ""); p == nil {
			return &proposal{id: id, Page: page}, nil
		} else if p.result != "" && v.field("do") == "save" { // it is late, and must not bring back what has been applied
			return nil, &service.Error{Kind: service.Conflict, Detail: "this draft has been applied or discarded"}
		} else if p.result != "" {
			return &proposal{id: rand.Text(), Page: page}, nil
		}
	}
	if err != nil {
		return nil, err
	}
	p.Page = page
	return p, nil
}

// propose takes any form that asks for a change.
func (v *visit) propose() error {
	p, err := v.posted()
	if err != nil {
		return err
	}
	form, err := v.unsealed(v.r.PostForm)
	if err != nil {
		return err
	}
	p.Ask, p.Draft, p.Version, p.Faults, p.Problem = url.Values{}, draftOf(form), rand.Text(), nil, ""
	for name, values := range form {
		if _, edits := subjectOf(strings.TrimPrefix(name, wasPrefix)); !edits && !slices.Contains([]string{formTokenField, "do", "draft", "page", "base"}, name) {
			p.Ask[name] = values
		}
	}
	if err := v.save(p); err != nil {
		return err
	}
	switch v.field("do") {
	case "save": // the script puts this in the address bar
		v.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = io.WriteString(v.w, p.form())
		return nil
	case "discard":
		address, _, _ := strings.Cut(cmp.Or(p.form(), "/"), "?")
		if err := v.Store.CloseDraft(v.ctx, v.by.Actor.ID, p.id, discarded); err != nil {
			return err
		}
		return v.redirect(address)
	}
	return v.redirect("/review/" + p.id)
}
