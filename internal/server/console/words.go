package console

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/check"
	"github.com/amend/amend/internal/files/textfile"
	"github.com/amend/amend/internal/owner"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/rollout"
	"github.com/amend/amend/internal/secret"
	"github.com/amend/amend/internal/service"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

// sentence makes one of a detail, unless it starts with a name.
func sentence(detail string) string {
	word, _, _ := strings.Cut(detail, " ")
	if slices.Contains(strings.Fields("a an the this these that there no not nothing it its you your on in at to by container variable secret choose give write changes revision "+
		"nobody something cancelled rejected when targets masked line reading removing including check operation text mend ask set"), word) {
		first, size := utf8.DecodeRuneInString(detail)
		detail = string(unicode.ToUpper(first)) + detail[size:]
	}
	if strings.HasSuffix(detail, ".") || strings.HasSuffix(detail, ".)") {
		return detail
	}
	return detail + "."
}

func count(n int, thing string) string {
	if n != 1 {
		thing += "s"
	}
	return fmt.Sprint(n, " ", thing)
}

func stateName(state change.State) string {
	if state == outside {
		return "Outside edit"
	}
	return title(strings.ReplaceAll(string(state), "_", " "))
}

// title capitalises one of Amend's own words.
func title(word string) string { return strings.ToUpper(word[:1]) + word[1:] }

// tone returns the class that colours a state.
func tone(state change.State) string {
	return cmp.Or(map[change.State]string{change.Succeeded: "good", change.Failed: "bad", change.RolledBack: "warn", change.Conflict: "warn", outside: "warn",
		change.Cancelled: "quiet", change.Rejected: "quiet", rollout.Pending: "quiet", rollout.Skipped: "quiet", "deploy": "quiet"}[state], "busy")
}

func utc(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

// exact is utc for a page, which says once that its times are in UTC.
func exact(t time.Time) string {
	if t = t.UTC(); t.Year() != time.Now().UTC().Year() {
		return t.Format("2 Jan 2006 15:04:05")
	}
	return t.Format("2 Jan 15:04:05")
}

// relative says roughly how long ago a time was, or how far off it is.
func relative(t time.Time) string {
	format, gap := "%s ago", time.Since(t)
	if gap < -time.Second {
		format, gap = "in %s", -gap
	}
	switch {
	case gap < time.Minute:
		return fmt.Sprintf(format, "under a minute")
	case gap < time.Hour:
		return fmt.Sprintf(format, count(int(gap.Minutes()), "minute"))
	case gap < 48*time.Hour:
		return fmt.Sprintf(format, count(int(gap.Hours()), "hour"))
	}
	return fmt.Sprintf(format, count(int(gap.Hours()/24), "day"))
}

// picked returns a time as a picker takes it, however it was given.
func picked(text string) string {
	if t, _ := parseTime(text); !t.IsZero() {
		return t.Format(pickerLayout)
	}
	return ""
}

const pickerLayout = "2006-01-02T15:04:05"

// parseTime reads a time in UTC from a picker or a link. Empty text is the zero time.
func parseTime(text string) (time.Time, error) {
	for _, layout := range []string{pickerLayout, "2006-01-02T15:04", time.DateOnly, time.RFC3339} {
		if t, err := time.Parse(layout, text); err == nil {
			return t.UTC(), nil
		}
	}
	if text == "" {
		return time.Time{}, nil
	}
	return time.Time{}, invalid("a time looks like 2026-01-31T09:00")
}

// pageOf returns the path of a change or a rollout.
func pageOf(id string) string {
	if strings.HasPrefix(id, store.RolloutIDPrefix) {
		return "/rollouts/" + id
	}
	return "/changes/" + id
}

func who(a change.Actor) string {
	if a.OnBehalfOf != "" {
		return a.Name + " for " + a.OnBehalfOf
	}
	return a.Name
}

func (v *visit) platformName(t change.Target) string { return v.Service.Describe(t).Kinds[t.Kind] }

func (v *visit) home(t change.Target) string { return v.Service.Describe(t).Place(t.Ref) }

func ownerName(o *owner.Owner) string {
	name := map[owner.Tool]string{owner.Helm: "Helm", owner.ArgoCD: "Argo CD", owner.Flux: "Flux", owner.Operator: "Operator", owner.Terraform: "Terraform"}[o.Tool]
	if o.Terraform != nil && o.Tool != owner.Terraform {
		name += " via Terraform"
	}
	return name
}

// names lists what a change is about, in brief.
func names(ops []workload.Operation) string {
	var names []string
	for _, op := range ops[:min(len(ops), 3)] {
		names = append(names, keyName(op.Key))
	}
	if len(ops) > 3 {
		names = append(names, fmt.Sprint("and ", len(ops)-3, " more"))
	}
	return strings.Join(names, ", ")
}

// summaryOf says in a few words what a change is.
func summaryOf(c *change.Change) string {
	switch {
	case c.Expires:
		return "Expiry of " + names(c.Operations)
	case c.Reverts != "":
		return "Revert of " + names(c.Operations)
	case c.Operations[0].Undoes:
		return "Restore of " + names(c.Operations)
	case len(c.Operations) == 1 && c.Operations[0].Key == workload.Restart:
		return "Restart"
	}
	return "Change to " + names(c.Operations)
}

func summaryOfRollout(r rollout.Rollout) string {
	if r.RevertsRollout != "" {
		return "Revert of the rollout of " + names(r.Names())
	}
	return "Rollout of " + names(r.Names())
}

func describeGate(g change.Gate) string {
	if !g.Enabled {
		return "Off"
	}
	soak, failure := "the default soak", "undone"
	if g.SoakGiven {
		soak = fmt.Sprintf("a soak of %d s", g.SoakSeconds)
	}
	if !g.Rollback {
		failure = "left in place"
	}
	return fmt.Sprintf("%d s to become healthy, then %s. A failure is %s.", g.TimeoutSeconds, soak, failure)
}

var healthWords = map[service.HealthState][2]string{service.Healthy: {"Healthy", "good"}, service.Unhealthy: {"Unhealthy", "bad"},
	service.Starting: {"Starting", "busy"}, service.NotRunning: {"Not running", "quiet"}, service.UnknownHealth: {"Health unknown", "warn"}}

var levelWords = map[service.Level][2]string{service.OK: {"OK", "good"}, service.Note: {"Note", "quiet"}, service.Warning: {"Warning", "warn"}, service.Fault: {"Fault", "bad"}}

var sameThing = regexp.MustCompile(`^operation \d+ names the same`)

// inFormsWords replaces the API's names in a message with the form's.
func inFormsWords(detail string) string {
	for _, t := range timings {
		detail = strings.ReplaceAll(detail, t.field, t.noun)
	}
	return strings.NewReplacer(`in "value"`, "in the value", `"kinds" (--kind)`, `"Kinds"`, `; add "port" to the handler`, "",
		" a handler such as httpGet or tcpSocket", " a kind of check", "the spec needs", "it needs").Replace(sameThing.ReplaceAllString(detail, "another field edits the same"))
}

// hiddenIn returns text with its odd characters spelled out, if a field would hide any. The line breaks inside it can be seen.
func hiddenIn(text string) string {
	if inside := strings.ReplaceAll(text, "\n", "x"); text != strings.TrimSpace(text) || textfile.Visible(inside) != inside {
		return textfile.Visible(text)
	}
	return ""
}

// reads returns text that is the same for two settings, either of which may be nil, only if a page shows them alike.
func (v *visit) reads(t change.Target, s *workload.Setting) string {
	if s == nil {
		return "nothing"
	}
	text, described := content(v.Service.Show(t, *s))
	return fmt.Sprintf("%t %q", described, text)
}

func keyName(key workload.Key) string {
	if key.Kind == workload.KindProbe {
		return key.Name + " probe"
	} else if key.Kind == workload.KindReplace {
		return "text in " + key.Name
	} else if key.Kind != workload.KindEnv {
		return strings.TrimSpace(string(key.Kind) + " " + key.Name)
	}
	return key.Name
}

// content returns a setting as the caller may see it, and whether that is a description rather than its text.
func content(shown service.Shown) (text string, described bool) {
	switch {
	case shown.Erased:
		return "erased", true
	case shown.Probe != nil:
		return describeProbe(shown.Probe), false
	case shown.Masked:
		return "masked", true
	case shown.KeyVaultURL != "":
		return "from " + shown.KeyVaultURL + ", as " + shown.Identity, true
	case shown.Value != nil:
		return cmp.Or(*shown.Value, "empty"), *shown.Value == ""
	case shown.ValueFrom == nil:
		return "secret " + shown.SecretRef, true
	}
	switch from := shown.ValueFrom; {
	case from.SecretKeyRef != nil:
		return "secret " + keyRefText(from.SecretKeyRef), true
	case from.ConfigMapKeyRef != nil:
		return "config map " + keyRefText(from.ConfigMapKeyRef), true
	case from.FieldRef != nil:
		return "field " + from.FieldRef.FieldPath, true
	case from.ResourceFieldRef != nil:
		return "resource " + from.ResourceFieldRef.Resource, true
	}
	return "from another source", true
}

const optionalSuffix = " (optional)"

func keyRefText(ref *workload.KeyRef) string {
	if ref.Optional != nil && *ref.Optional {
		return ref.Name + "/" + ref.Key + optionalSuffix
	}
	return ref.Name + "/" + ref.Key
}

func keysOf(u remote.Use) string {
	if u.Key == "" {
		return "Every key, for " + u.By
	}
	return fmt.Sprintf("Key %s, for %s", u.Key, u.By)
}

// asked returns a request's operations as edits, for a change that has no diff.
func (v *visit) asked(t change.Target, req change.Request) (edits []workload.Edit) {
	searched := func(s *workload.Setting) *workload.Setting {
		return &workload.Setting{Value: cmp.Or(service.ShowSearched(v.by, t, req, s), new(secret.Redacted))}
	}
	for _, op := range req.Operations {
		edit := workload.Edit{Key: op.Key, After: op.Set}
		if op.Key.Kind == workload.KindReplace {
			edit.Before, edit.After = []workload.Slot{{Setting: *searched(op.Old)}}, searched(op.Set)
		}
		edits = append(edits, edit)
	}
	return edits
}

// step names an event in a change's timeline.
func step(e change.Entry) string {
	if e.Type == change.EventFinished {
		return stateName(e.State)
	} else if e.Type == change.EventAccepted && e.State == change.AwaitingApproval {
		return "Submitted for approval"
	} else if e.Type == change.EventAccepted && e.State == change.Scheduled {
		return "Scheduled"
	} else if r := e.Check; r != nil {
		return fmt.Sprintf("Check %s: %s%s", r.Name, strings.ReplaceAll(r.Outcome, "_", " "), map[bool]string{true: ", before the write"}[r.Before])
	}
	return cmp.Or(map[string]string{
		change.EventAccepted: "Queued", change.EventApproved: "Approved", change.EventRejected: "Turned down", change.EventCancelRequested: "Asked to cancel",
		change.EventWriteStarted: "Writing", change.EventWriteAccepted: "The platform took the write", change.EventWriteFailed: "The write did not go through",
		change.EventWriteVerifying: "Read back; checking health", change.EventWriteAbandoned: "Abandoned", change.EventRollbackStarted: "Rolling back",
		change.EventWriteCrossed: "The write crossed another", change.EventRollbackFinished: "The rollback finished", change.EventWriteSetAside: "Set aside for a later change",
		change.EventDue: "Its time came", change.EventExpiryFailed: "Not all of it could be put back", change.EventExtended: "Extended", change.EventKept: "Kept",
		change.EventRollbackIncomplete: "The rollback did not finish", change.EventRollbackUnstuck: "Deleted a stuck pod", change.EventRevisionRetired: "Deactivated the revision",
	}[e.Type], e.Type)
}

func stepTone(e change.Entry) string {
	if e.Type == change.EventFinished {
		return tone(e.State)
	} else if e.Error != nil || e.Check != nil && e.Check.Outcome != string(check.Passed) {
		return "warn"
	}
	return ""
}
