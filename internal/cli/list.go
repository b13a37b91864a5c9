package cli

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/amend/amend/client"
)

type history struct {
	Target string              `arg:"" optional:"" predictor:"target" help:"A target, or a pattern with *."`
	Search string              `short:"q" help:"Words that must all be in the reason."`
	Label  []string            `placeholder:"NAME=VALUE" sep:"none"`
	Export *string             `enum:"csv,jsonl" help:"Write every result, as csv or jsonl."`
	Type   *client.HistoryType `enum:"change,rollout,outside_edit,deploy" help:"Only one of: change, rollout, outside_edit, deploy."`
	Name   string              `predictor:"variable" help:"Only what edited this variable or probe."`
	Actor  string              `help:"Only this caller's."`
	State  string              `placeholder:"STATE" help:"Only those in this state."`
	Since  moment              `help:"From this time, date, or how long ago."`
	Until  moment              `help:"Before this."`
	Limit  int                 `short:"n" default:"20" help:"The most to show."`
}

// history returns up to so many items, and whether there may be more.
func (s *session) history(params client.ListHistoryParams, most int) (items []client.HistoryItem, more bool, _ error) {
	for params.Limit = new(int32(min(max(most, 1)+1, 1000))); ; {
		page, err := client.Decode[client.History](s.amend.ListHistory(s.ctx, &params))
		if err != nil {
			return nil, false, err
		}
		for _, item := range page.Items {
			if len(items) >= most {
				return items, true, nil
			}
			items = append(items, item)
		}
		if params.Cursor = page.NextCursor; params.Cursor == "" {
			return items, false, nil
		}
	}
}

func (h *history) Run(s *session) error {
	params := client.ListHistoryParams{Target: h.Target, Type: h.Type, Name: h.Name, Actor: h.Actor, State: h.State, Since: h.Since.at, Until: h.Until.at, Q: h.Search, Label: h.Label}
	if h.Export != nil {
		params.Format = *h.Export
		return s.export(&params)
	}
	items, more, err := s.history(params, h.Limit)
	if err != nil {
		return err
	}
	// In JSON, items has changes alone, as many as were asked for.
	reply := struct {
		Items   []client.Change      `json:"items"`
		History []client.HistoryItem `json:"history"`
	}{[]client.Change{}, append([]client.HistoryItem{}, items...)}
	if params.Type = new(client.HistoryTypeChange); s.json && *cmp.Or(h.Type, params.Type) == *params.Type {
		changes, _, err := s.history(params, h.Limit)
		if err != nil {
			return err
		}
		for _, item := range changes {
			reply.Items = append(reply.Items, *item.Change)
		}
	}
	if s.items(reply, items); more && !s.json {
		s.note("These are the newest %d, and there are more. Raise -n, or narrow them with --since.", len(items))
	}
	return nil
}

func (p *printer) items(reply any, items []client.HistoryItem) {
	var rows [][]string
	for _, item := range items {
		rows = append(rows, rowOf(item))
	}
	p.table(reply, "CHANGE TIME TARGET STATE BY NAMES REASON", rows)
}

func rowOf(item client.HistoryItem) []string {
	at := when(item.Time)
	switch c, r, e, d := item.Change, item.Rollout, item.OutsideEdit, item.Deploy; {
	case c != nil:
		return []string{c.ID, at, c.Target.Name, string(c.State), c.Actor.Title(), briefly(c.Operations, nameOf), c.Reason}
	case r != nil:
		return []string{r.ID, at, fmt.Sprintf("%d/%d", r.Progress.Succeeded, r.Progress.Total), string(r.State), r.Actor.Title(), cmp.Or(briefly(r.Operations, nameOf), "revert"), r.Reason}
	case e != nil:
		return []string{"-", at, e.Target.Name, "outside_edit", cmp.Or(e.Actor.Name, "unknown"), briefly(e.Diff, func(entry client.DiffEntry) string { return entry.Name }), ""}
	case d != nil:
		return []string{"-", at, d.Target.Name, "deploy", cmp.Or(d.Actor.Name, "unknown"), "image", strings.Join(d.After, " ")}
	}
	return []string{"-", at, "", string(item.Type)} // the server is newer
}

func nameOf(op client.ShownOperation) string { return cmp.Or(op.Name, string(op.Probe), string(op.Op)) }

func briefly[T any](things []T, name func(T) string) string {
	var names []string
	for _, thing := range things[:min(len(things), 3)] {
		names = append(names, name(thing))
	}
	if len(things) > 3 {
		names = append(names, "…")
	}
	return strings.Join(names, ",")
}

// export copies a search's whole result to standard output.
func (s *session) export(params *client.ListHistoryParams) error {
	resp, err := s.amend.ListHistory(s.ctx, params)
	if err != nil || resp.StatusCode != http.StatusOK {
		_, err = client.Decode[client.History](resp, err)
		return err
	}
	defer resp.Body.Close()
	_, err = io.Copy(os.Stdout, resp.Body)
	return err
}

// fullIDLength is that of a change's or a rollout's id.
const fullIDLength = 30

// completeID replaces a command's id, if only a part of one was given, by the one id that has that part.
func (s *session) completeID(parsed *kong.Context) error {
	for _, step := range parsed.Path {
		if step.Positional == nil || step.Positional.Name != "id" {
			continue
		}
		part := strings.TrimSuffix(step.Positional.Target.String(), "…")
		if len(part) >= fullIDLength || len(part) < 4 {
			return nil
		}
		params := client.ListHistoryParams{ID: strings.ToLower(part)}
		if strings.HasPrefix(parsed.Command(), "rollout") {
			params.Type = new(client.HistoryTypeRollout)
		}
		items, more, err := s.history(params, 1)
		if more {
			return inputErrorf("several ids have %q in them; give more of it. Their ends differ most", part)
		} else if len(items) == 1 { // otherwise the command says that there is none
			step.Positional.Target.SetString(rowOf(items[0])[0])
		}
		return err
	}
	return nil
}
