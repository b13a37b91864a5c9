package console

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/rollout"
	"github.com/amend/amend/internal/service"
	"github.com/amend/amend/internal/workload"
)

// This file turns a proposal's fields into a request. Its limits are those of the API's description.
const (
	maxGateSeconds = 7200
	maxSeconds     = 366 * 24 * 3600
)

// units are those of a length of time, in seconds.
var units = map[string]int{"minutes": 60, "hours": 3600, "days": 24 * 3600}

// A reader reads fields, and notes what is wrong with them.
type reader struct {
	url.Values
	faults faults
}

func (r reader) text(field string) string { return strings.TrimSpace(r.Get(field)) }

func (r reader) ticked(field string) bool { return r.Get(field) != "" }

// words returns what is between commas and spaces.
func (r reader) words(field string) []string {
	return strings.Fields(strings.ReplaceAll(r.Get(field), ",", " "))
}

func (r reader) number(field string, least, most, otherwise int) int {
	n, err := strconv.Atoi(r.text(field))
	if err == nil && n >= least && n <= most {
		return n
	} else if r.text(field) != "" {
		r.faults[field] = fmt.Sprintf("give a whole number from %d to %d", least, most)
	}
	return otherwise
}

// seconds reads a number beside the field "unit".
func (r reader) seconds(field string) int {
	unit := cmp.Or(units[r.Get("unit")], units["minutes"])
	return unit * r.number(field, 0, maxSeconds/unit, 0)
}

// pairs reads NAME=VALUE, NAME=VALUE.
func (r reader) pairs(field string) (pairs map[string]string) {
	if r.text(field) == "" {
		return nil
	}
	pairs = map[string]string{}
	for pair := range strings.SplitSeq(r.Get(field), ",") {
		name, value, ok := strings.Cut(pair, "=")
		if name = strings.TrimSpace(name); !ok || name == "" {
			r.faults[field] = "write each as name=value, with commas between"
		}
		pairs[name] = strings.TrimSpace(value)
	}
	return pairs
}

func (r reader) size(field, text string) rollout.Size {
	size, err := rollout.ParseSize(text)
	if err != nil {
		r.faults[field] = err.Error()
	}
	return size
}

// options reads the fields of the review page.
func (r reader) options() service.Request {
	req := service.Request{Reason: r.text("reason"), Labels: r.pairs("labels"), Urgent: r.ticked("urgent"), Override: r.ticked("override"), MayBlockOwner: r.ticked("block"), Force: r.ticked("force"),
		Gate: change.Gate{Enabled: !r.ticked("no-gate"), Rollback: !r.ticked("no-rollback"), TimeoutSeconds: r.number("timeout", 1, maxGateSeconds, change.DefaultGate.TimeoutSeconds),
			SoakSeconds: r.number("soak", 0, maxGateSeconds, 0), SoakGiven: r.text("soak") != ""}}
	var err error
	req.ExpiresAfterSeconds = r.seconds("for")
	if req.NotBefore, err = parseTime(r.text("at")); err != nil {
		r.faults["at"] = err.Error()
	}
	if utf8.RuneCountInString(req.Reason) > maxReason {
		r.faults["reason"] = "a reason has at most 4,000 characters"
	}
	if err := change.CheckLabels(req.Labels); err != nil {
		r.faults["labels"] = err.Error()
	}
	return req
}

// An order is what a proposal comes to. For one change, only its Request counts.
type order struct {
	service.RolloutRequest
	fleet   bool
	entries []entry
	// inForm and inOptions are the faults of the proposal's form and of the review page.
	inForm, inOptions faults
}

func (p *proposal) order() (o order, err error) {
	o.inForm, o.inOptions = faults{}, faults{}
	form := reader{p.Ask, o.inForm}
	o.Request = reader{p.Options, o.inOptions}.options()
	o.Target = p.ask("target")
	switch p.ask("ask") {
	case askEdit:
		err = o.edit(p.Draft.entries(o.inForm), p.Draft)
	case askRestart:
		o.Operations = []workload.Operation{{Key: workload.Restart}}
	case askRevert:
		o.Request.Reverts = p.ask("change")
	case askReapply:
		o.Reapplies = p.ask("change")
	case askRestore:
		at, timeErr := parseTime(p.ask("at"))
		o.RestoreTo, err = &at, timeErr
	case askPromote:
		o.promote(form)
	case askRollout:
		o.fleet, o.Target = true, ""
		o.choose(form)
		o.pace(form)
		err = o.edit(form.fleetEntries(p.Draft), p.Draft)
	case askRevertRollout:
		o.fleet, o.Reverts, o.Force = true, p.ask("rollout"), o.Request.Force
	default:
		err = invalid("the form does not say what to do")
	}
	return o, err
}

func (o *order) edit(entries []entry, d draft) error {
	o.entries, o.Notices = entries, d.notices()
	for _, e := range entries {
		o.Operations = append(o.Operations, e.Operation)
	}
	if len(entries) == 0 && len(o.inForm) == 0 {
		return invalid("nothing has been edited yet")
	} else if len(entries) > service.MaxOperations {
		return invalid(fmt.Sprintf("these are %d edits and the limit is %d; make them in parts", len(entries), service.MaxOperations))
	}
	return nil
}

// promote leaves out the rows that were listed and not ticked.
func (o *order) promote(form reader) {
	from, to, _ := strings.Cut(form.text("pair"), " ")
	taken := slices.Concat(form.Values["take"], form.Values["include"])
	except := slices.DeleteFunc(slices.Clone(form.Values["listed"]), func(name string) bool { return slices.Contains(taken, name) })
	o.Target, o.Promotes = to, &service.Promotion{From: from, Except: except, Include: form.Values["include"], Prune: form.ticked("prune")}
}

// choose reads a rollout's targets, or its selector.
func (o *order) choose(form reader) {
	if o.Targets = form.Values["target"]; o.Targets != nil {
		return
	}
	o.Selector = &rollout.Selector{Pattern: form.text("pattern"), Tags: form.pairs("tags"), Labels: form.pairs("pod-labels"), UsesSecret: form.text("uses-secret"), Kinds: form.Values["kind"]}
	if name, value := form.text("name"), form.Get("value"); name+value != "" {
		if o.Where = (&workload.Where{Name: cmp.Or(name, "*")}); value != "" {
			o.Where.Value = &workload.Setting{Name: o.Where.Name, Value: &value}
		}
	}
}

func (o *order) pace(form reader) {
	for _, text := range form.words("waves") {
		if o.Waves = append(o.Waves, form.size("waves", text)); o.Waves[len(o.Waves)-1] == (rollout.Size{}) {
			form.faults["waves"] = cmp.Or(form.faults["waves"], "a wave cannot be empty")
		}
	}
	if text := form.text("max-failures"); text != "" {
		o.MaxFailures = new(form.size("max-failures", text))
	}
	if by := form.text("wave-by"); by != "" { // a target has a tag or a label, and never both
		o.WaveBy = &rollout.WaveBy{Tag: by, Label: by, Order: form.words("wave-order"), WaitSeconds: form.seconds("wave-wait")}
	}
}

// fleetEntries adds to a draft what only a rollout's form has.
func (r reader) fleetEntries(d draft) []entry {
	entries := d.entries(r.faults)
	for _, name := range r.words("remove") {
		entries = append(entries, entryAt("remove", workload.Operation{Key: workload.Key{Kind: workload.KindEnv, Name: name}}))
	}
	if name, old, replacement := cmp.Or(r.text("in"), "*"), r.Get("old"), r.Get("new"); old != "" {
		entries = append(entries, entryAt("in", workload.Operation{Key: workload.Key{Kind: workload.KindReplace, Name: name},
			Old: &workload.Setting{Name: name, Value: &old}, Set: &workload.Setting{Name: name, Value: &replacement}}))
	} else if replacement != "" {
		r.faults["old"] = "give the text to replace"
	}
	for i, e := range entries {
		if e.Key.Kind != workload.KindSecret {
			entries[i].Key.Container = r.text("container")
		}
	}
	if r.ticked("restart") {
		entries = append(entries, entryAt("restart", workload.Operation{Key: workload.Restart}))
	}
	return entries
}

// place puts each complaint of a refusal at its field, and reports whether all had one.
func (o *order) place(refusal *service.Error) (placed bool) {
	for _, complaint := range refusal.Fields {
		parts := strings.Split(complaint.Pointer, "/")
		i, err := strconv.Atoi(parts[min(2, len(parts)-1)])
		switch top := parts[min(1, len(parts)-1)]; {
		case top == "operations" && err == nil && i < len(o.entries):
			o.entries[i].blame(o.inForm, parts[len(parts)-1], complaint.Detail)
		case top == "reason":
			o.inOptions["reason"] = complaint.Detail
		case top == "notBefore":
			o.inOptions["at"] = complaint.Detail
		case top == "selector":
			o.inForm["pattern"] = inFormsWords(complaint.Detail)
		case top == "waveBy":
			o.inForm["wave-order"] = complaint.Detail
		default:
			return false
		}
	}
	return len(refusal.Fields) > 0
}
