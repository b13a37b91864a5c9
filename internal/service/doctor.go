package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/workload"
)

// A Level is how bad a finding is.
type Level string

// The levels. With a Fault, Amend cannot be relied on. A Note is about something optional.
const (
	OK      Level = "ok"
	Note    Level = "note"
	Warning Level = "warning"
	Fault   Level = "fault"
)

// A Finding is one thing that the doctor has looked at. Remedy is the command or the step that mends it.
type Finding struct {
	Level                   Level
	Subject, Detail, Remedy string
}

// A checkup is the doctor's visit for one caller.
type checkup struct {
	*Service
	by *access.Caller
	// admin is true if the caller is told of every scope.
	admin    bool
	findings []Finding
	// editable counts the targets that both the caller and Amend may change.
	editable int
}

func (c *checkup) find(level Level, subject, remedy, format string, args ...any) {
	c.findings = append(c.findings, Finding{Level: level, Subject: subject, Remedy: remedy, Detail: fmt.Sprintf(format, args...)})
}

// Doctor looks at all that a change depends on, and writes to no platform. It reports whether the caller could make one.
func (s *Service) Doctor(ctx context.Context, by *access.Caller) (findings []Finding, ready bool) {
	c := &checkup{Service: s, by: by, admin: by.IsEverywhere(access.Admin)}
	if by.IsAnywhere(access.Editor) {
		c.find(OK, "You", "", "%s, who may edit", by.Actor.ID)
	} else {
		c.find(Fault, "You", "ask for a grant with role: editor in the access file", "%s, who may only look", by.Actor.ID)
	}
	c.database(ctx)
	if c.platformsAndScopes(ctx); c.admin {
		c.accessFile(ctx)
		c.subscribers(ctx)
	}
	c.scans(ctx)
	faulty := slices.ContainsFunc(c.findings, func(f Finding) bool { return f.Level == Fault })
	if c.editable == 0 && !faulty {
		c.find(Fault, "Targets", "check AMEND_AZURE_SCOPES, AMEND_KUBE_NAMESPACES, AMEND_ECS_CLUSTERS and the targets of your grant", "there is none that you could change")
	}
	return c.findings, c.editable > 0 && !faulty
}

func (c *checkup) database(ctx context.Context) {
	if c.store.Writable(ctx) != nil {
		c.find(Fault, "Database", `psql "$DATABASE_URL" -c 'SHOW transaction_read_only'`, "it cannot be reached, or takes no writes, as when its disk is full")
	} else if paused, _ := c.store.Paused(ctx); paused {
		c.find(Fault, "Database", "amend resume --all", "it is well, but writing is paused for all targets")
	} else {
		c.find(OK, "Database", "", "it takes writes")
	}
}

func (c *checkup) accessFile(ctx context.Context) {
	const subject = "Access file"
	path, refusal := c.keeper.File()
	warnings, _ := c.keeper.Review(ctx) // the database has a finding of its own
	for _, w := range warnings {
		c.find(Warning, subject, "mend or remove the rule, then: amend-server check-config "+path, "%s", w.Detail)
	}
	switch {
	case refusal != nil:
		c.find(Fault, subject, "amend-server check-config "+path, "it is refused, so the old rules are in force and a restart would fail: %v", refusal)
	case path == "":
		c.find(Note, subject, "set AMEND_CONFIG to let others in", "there is none")
	case len(warnings) == 0:
		c.find(OK, subject, "", "%s is in force", path)
	}
}

func (c *checkup) subscribers(ctx context.Context) {
	deliveries, _ := c.store.Deliveries(ctx) // the database has a finding of its own
	for _, s := range c.keeper.Rules().Subscribers {
		if d := deliveries[s.Name]; d.Failure != "" {
			c.find(Warning, "Subscriber "+s.Name, "check that its address, in "+cmp.Or(s.URLEnv, "the access file")+", still takes messages", "it did not take its last message: %s. It is %d events behind", d.Failure, d.Lag)
		} else {
			c.find(OK, "Subscriber "+s.Name, "", "it is %d events behind", d.Lag)
		}
	}
}

func (c *checkup) scans(ctx context.Context) {
	failures, last, err := c.store.Scans(ctx)
	for _, failure := range failures {
		c.find(Warning, "Scan", "mend the platform's finding above; the scan then tries again by itself", "it is failing, so new targets and outside edits may be missed: %s", c.cause(failure))
	}
	if err == nil && failures == nil && last.Year() > 2000 {
		c.find(OK, "Scan", "", "the last was %s ago", time.Since(last).Round(time.Second))
	}
}

// cause returns a platform's refusal as the caller is told it. A cluster's own words can name a namespace that is not the caller's.
func (c *checkup) cause(detail string) string {
	if before, _, _ := strings.Cut(detail, " in the cluster: "); !c.admin {
		return before
	}
	return detail
}

// Causes returns why targets may be missing from what Amend knows.
func (s *Service) Causes(ctx context.Context, by *access.Caller) (causes []workload.Warning, _ error) {
	c := &checkup{admin: by.IsEverywhere(access.Admin)}
	failures, _, err := s.store.Scans(ctx)
	for _, failure := range failures {
		causes = append(causes, workload.Warning{Code: "scan_failing", Detail: "Amend cannot list its targets: " + c.cause(failure) + "; amend doctor says how to mend that"})
	}
	return causes, err
}
