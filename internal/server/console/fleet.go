package console

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/service"
	"github.com/amend/amend/internal/workload"
)

// foundOnAPage is few enough for their targets' ids to fit in the address of a rollout's form.
const foundOnAPage = 150

// A finding is the page of a search across the fleet.
type finding struct {
	service.Query
	service.Matches
	faults faults
	// names has, for each name, the matches of each of its values.
	names [][][]service.Match
	next  string
}

var searchFields = []string{"name", "value", "secret", "probe", "tags", "pattern"}

// query takes a value without a * for a part of one.
func (v *visit) query(f faults) service.Query {
	q := service.Query{Target: v.field("pattern"), Limit: foundOnAPage, From: service.Place{AfterName: v.field("after"), AfterID: v.field("after-id")},
		Query: remote.Query{Name: cmp.Or(v.field("name"), "*"), Secret: v.field("secret"), Probe: v.field("probe"), Tags: reader{v.r.Form, f}.pairs("tags")}}
	q.From.Skip = reader{v.r.Form, f}.number("skip", 0, 1<<20, 0)
	if value := v.field("value"); strings.Contains(value, "*") {
		q.Value = &value
	} else if value != "" {
		q.Value = new("*" + value + "*")
	}
	return q
}

func (v *visit) variables() (err error) {
	f := finding{faults: faults{}}
	if f.Query = v.query(f.faults); v.keeping("", searchFields) == "" || len(f.faults) > 0 {
		return v.show(variablesPage(v, f))
	}
	f.Matches, err = v.Service.Find(v.ctx, v.by, f.Query)
	if upper := strings.ToUpper(f.Name); err == nil && f.Items == nil && upper != f.Name { // that is how most are spelled
		f.Name = upper
		f.Matches, err = v.Service.Find(v.ctx, v.by, f.Query)
	}
	if refusal, ok := errors.AsType[*service.Error](err); ok {
		f.faults["pattern"] = refusal.Detail
	} else if err != nil {
		return err
	}
	if f.Next != nil {
		f.next = v.keeping("/variables", searchFields, "after", f.Next.AfterName, "after-id", f.Next.AfterID, "skip", strconv.Itoa(f.Next.Skip))
	}
	f.names = v.byNameAndValue(f.Items)
	return v.show(variablesPage(v, f))
}

// byNameAndValue puts the commonest value of each name first.
func (v *visit) byNameAndValue(matches []service.Match) (names [][][]service.Match) {
	groups := map[string]map[string][]service.Match{}
	for _, m := range matches {
		name, text := keyName(m.Key), v.reads(m.Target, m.Setting)
		if groups[name] == nil {
			groups[name] = map[string][]service.Match{}
		}
		groups[name][text] = append(groups[name][text], m)
	}
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		names = append(names, slices.SortedFunc(maps.Values(groups[name]), func(a, b []service.Match) int {
			return cmp.Or(len(b)-len(a), strings.Compare(a[0].Target.Name, b[0].Target.Name))
		}))
	}
	return names
}

// spread says how many values a name has, as far as that can be told.
func (v *visit) spread(values [][]service.Match) string {
	shown := slices.DeleteFunc(slices.Clone(values), func(matches []service.Match) bool {
		return matches[0].Setting != nil && v.Service.Show(matches[0].Target, *matches[0].Setting).Masked
	})
	switch len(shown) {
	case len(values):
		return count(len(values), "value")
	case 0:
		return "Masked, so not compared"
	}
	return count(len(shown), "value") + ", and masked ones that are not compared"
}

// asSelector returns the fields of a rollout's form that select what the search finds.
func (f finding) asSelector(v *visit) url.Values {
	fields := url.Values{"pattern": {f.Target}, "tags": {v.field("tags")}, "uses-secret": {f.Secret}}
	if f.Name != "*" {
		fields.Set("name", f.Name)
	}
	if f.Value != nil {
		fields.Set("value", *f.Value)
	}
	var kinds []string
	for _, m := range f.Items {
		kinds = append(kinds, m.Target.Kind)
	}
	fields["kind"] = v.kindsToTick(kinds)
	return fields
}

// A comparison is the page of environments side by side.
type comparison struct {
	service.Comparison
	pairings    []service.Pairing
	next, fault string
}

var comparisonFields = []string{"env", "by", "app", "all"}

func (v *visit) environments() (err error) {
	const mostEnvironments, pairingsOnAPage = 6, 20
	c := comparison{Comparison: service.Comparison{Environments: reader{Values: v.r.Form}.words("env"), By: cmp.Or(v.field("by"), "env"),
		Name: v.field("app"), After: v.field("after"), Limit: pairingsOnAPage}}
	if len(c.Environments) == 0 {
		if c.Environments, err = v.Service.Environments(v.ctx, v.by, c.By); err != nil {
			return err
		}
	}
	more := false
	if c.Environments = c.Environments[max(len(c.Environments)-mostEnvironments, 0):]; len(c.Environments) > 1 {
		c.pairings, more, err = v.Service.CompareEnvironments(v.ctx, v.by, c.Comparison)
	}
	if refusal, ok := errors.AsType[*service.Error](err); ok {
		c.fault = refusal.Detail
	} else if err != nil {
		return err
	} else if more {
		c.next = v.keeping("/environments", comparisonFields, "after", c.pairings[len(c.pairings)-1].Name)
	}
	return v.show(environmentsPage(v, c))
}

func (c comparison) unpaired() (alone []service.Pairing) {
	for _, p := range c.pairings {
		if len(columns(p)) == 1 {
			alone = append(alone, p)
		}
	}
	return alone
}

// columns returns the places of the environments that have a target of the pairing.
func columns(p service.Pairing) (places []int) {
	for i, t := range p.Targets {
		if t != nil {
			places = append(places, i)
		}
	}
	return places
}

// shownRows returns those that differ or cannot be compared, unless all are wanted.
func (v *visit) shownRows(p service.Pairing) []workload.Row {
	return slices.DeleteFunc(slices.Clone(p.Rows), func(row workload.Row) bool { return v.field("all") == "" && !row.Differs && !row.Masked })
}

// stepsAside reports whether a cell is known to differ from the one before it.
func stepsAside(p service.Pairing, row workload.Row, before, at int) bool {
	a, b := row.Settings[before], row.Settings[at]
	return (a == nil || b == nil || !p.Marks.Hides(a) && !p.Marks.Hides(b)) && !workload.Equivalent(a, b)
}

// needsIncluding reports whether a promotion leaves a row out unless it is named.
func needsIncluding(row workload.Row) bool {
	return row.Masked || slices.ContainsFunc(row.Settings, func(s *workload.Setting) bool {
		return s != nil && (s.SecretRef != "" || s.ValueFrom != nil)
	})
}

// hasSource reports whether any environment but the last has the row.
func hasSource(row workload.Row, places []int) bool {
	return slices.ContainsFunc(places[:len(places)-1], func(i int) bool { return row.Settings[i] != nil })
}

// masks returns a target that masks what any of the pairing's does.
func masks(p service.Pairing) change.Target { return change.Target{Sensitive: p.Marks} }

func differences(p service.Pairing) string {
	n := len(slices.DeleteFunc(slices.Clone(p.Rows), func(row workload.Row) bool { return !row.Differs }))
	return fmt.Sprintf("%d of %d differ", n, len(p.Rows))
}
