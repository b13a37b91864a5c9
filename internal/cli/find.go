package cli

import (
	"cmp"
	"strings"
	"time"

	"github.com/amend/amend/client"
)

type find struct {
	Name   string   `placeholder:"PATTERN" help:"Variables whose names fit. In each pattern, * stands for anything."`
	Value  *string  `placeholder:"PATTERN" help:"Variables whose whole values fit, as in '*old-redis*'."`
	Secret string   `placeholder:"PATTERN" help:"What uses the secrets whose names fit."`
	Probe  string   `placeholder:"PATTERN" help:"Probes whose name, path or command fits."`
	Tag    []string `placeholder:"NAME=PATTERN" sep:"none" help:"Only on targets with such a tag or label."`
	Target string   `short:"t" placeholder:"PATTERN" help:"Only on these targets."`
}

func (f *find) Run(s *session) error {
	all := client.MatchList{Items: []client.Match{}}
	for params := (client.FindVariablesParams{Name: f.Name, Value: f.Value, Secret: f.Secret, Probe: f.Probe, Tag: f.Tag, Target: f.Target, Limit: new(int32(1000))}); ; {
		page, err := client.Decode[client.MatchList](s.amend.FindVariables(s.ctx, &params))
		if err != nil {
			return err
		}
		all.Items, all.PassedOver, all.Unread = append(all.Items, page.Items...), all.PassedOver+page.PassedOver, all.Unread+page.Unread
		if all.OldestSeenAt == nil || page.OldestSeenAt != nil && page.OldestSeenAt.Before(*all.OldestSeenAt) {
			all.OldestSeenAt = page.OldestSeenAt
		}
		if params.Cursor = page.NextCursor; params.Cursor == "" {
			break
		}
	}
	var rows [][]string
	for _, m := range all.Items {
		content := "(used by " + m.UsedBy + ")"
		if m.Kind != client.KindSecret {
			content = describe(&client.Value{Value: m.Value, SecretRef: m.SecretRef, ValueFrom: m.ValueFrom, Spec: m.Spec, Masked: m.Masked})
		}
		rows = append(rows, []string{m.Target.Name, m.Container, m.Name, content})
	}
	if s.table(all, "TARGET CONTAINER NAME VALUE", rows); !s.json {
		f.explain(s, all)
	}
	return nil
}

// explain says what the answer does not cover.
func (f *find) explain(s *session, all client.MatchList) {
	if all.OldestSeenAt != nil {
		s.note("Found %d. Every target was seen within the last %s.", len(all.Items), age(*all.OldestSeenAt))
	}
	if all.PassedOver > 0 {
		s.note("Masked values that were passed over, since looking inside needs the right to reveal: %d.", all.PassedOver)
	}
	if all.Unread > 0 {
		s.note("Targets that were not searched, since Amend has not read them yet: %d.", all.Unread)
	}
	if len(all.Items) == 0 && f.Value != nil && !strings.Contains(*f.Value, "*") {
		s.note("A value must fit whole. To find a part of one, put a * on each side.")
	}
}

func age(t time.Time) time.Duration { return max(time.Since(t).Round(time.Second), time.Second) }

type compare struct {
	Environments []string `arg:"" sep:"none" help:"Two or more values of a tag or label, or patterns of targets with a *."`
	By           string   `default:"env" help:"The tag or label."`
	All          bool     `help:"Also show what is the same everywhere."`
}

func (c *compare) Run(s *session) error {
	all := client.PairingList{Items: []client.Pairing{}}
	for params := (client.CompareEnvironmentsParams{Env: c.Environments, By: c.By, All: c.All, Limit: new(int32(1000))}); ; {
		page, err := client.Decode[client.PairingList](s.amend.CompareEnvironments(s.ctx, &params))
		if err != nil {
			return err
		}
		if all.Items, params.Cursor = append(all.Items, page.Items...), page.NextCursor; params.Cursor == "" {
			break
		}
	}
	var rows [][]string
	oldest := time.Now()
	for _, p := range all.Items {
		if rows = append(rows, c.rows(p)...); p.OldestSeenAt.Before(oldest) {
			oldest = p.OldestSeenAt
		}
	}
	heading := []string{"TARGET", "NAME"}
	for _, environment := range c.Environments {
		heading = append(heading, strings.ReplaceAll(printable(environment), " ", "_"))
	}
	if s.table(all, strings.Join(heading, " "), rows); !s.json {
		s.note("Masked values are not compared. Every target was seen within the last %s.", age(oldest))
	}
	return nil
}

// rows names a pairing's targets, and then gives what differs between them.
func (c *compare) rows(p client.Pairing) [][]string {
	row := func(pairing, name, absent string, cell func(i int) string) []string {
		cells := map[string]string{}
		for i, t := range p.Targets {
			cells[t.Env] = cell(i)
		}
		row := []string{pairing, name}
		for _, environment := range c.Environments {
			row = append(row, cmp.Or(cells[environment], absent))
		}
		return row
	}
	rows := [][]string{row(p.Name, "", "(no target)", func(i int) string { return p.Targets[i].Target.Name })}
	for _, r := range p.Rows {
		name := r.Name
		if r.Kind == client.KindProbe {
			name += " probe"
		}
		if r.Container != p.Rows[0].Container {
			name += " in " + r.Container
		}
		rows = append(rows, row("", name, "", func(i int) string {
			if r.Values[i].Absent {
				return "(absent)"
			}
			return describe(&r.Values[i])
		}))
	}
	return rows
}
