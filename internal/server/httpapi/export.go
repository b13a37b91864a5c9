package httpapi

import (
	"cmp"
	"context"
	"encoding/csv"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/memory"
	"github.com/amend/amend/internal/service"
)

var csvHeading = []string{"id", "createdAt", "target", "state", "applied", "actor", "onBehalfOf", "reason", "labels", "container", "kind", "name", "before", "after", "error"}

// An exporter writes a file a page at a time, holding only that.
type exporter struct {
	table *csv.Writer
	lines *json.Encoder
}

// exportPages calls page until that says that it was the last.
func exportPages(ctx context.Context, w *stream, name string, heading []string, asCSV bool, page func(exporter) (last bool, _ error)) error {
	e, extension := exporter{lines: json.NewEncoder(w)}, "jsonl"
	if w.Header().Set("Content-Type", "application/jsonl"); asCSV {
		w.Header().Set("Content-Type", "text/csv; charset=utf-8")
		e.table, extension = csv.NewWriter(w), "csv"
		_ = e.table.Write(heading) // Error reports it
	}
	w.Header().Set("Content-Disposition", `attachment; filename="`+name+"."+extension+`"`)
	for {
		release := memory.Mark(ctx)
		last, err := page(e)
		if release(); err != nil || last && !asCSV {
			return err
		} else if last {
			e.table.Flush()
			return e.table.Error()
		}
	}
}

const exportPageSize = 500

// export streams every change that a search finds.
func (h *handlers) export(ctx context.Context, w *stream, by *access.Caller, search service.Search, asCSV bool) error {
	search.Limit = exportPageSize
	return exportPages(ctx, w, "changes", csvHeading, asCSV, func(e exporter) (bool, error) {
		changes, next, err := h.service.List(ctx, by, search)
		for _, c := range h.viewChanges(by, changes) {
			if asCSV {
				err = e.table.WriteAll(csvRows(c))
			} else {
				err = e.lines.Encode(c)
			}
		}
		search.BeforeID = next
		return next == "", err
	})
}

// exportHistory is export for items of every type. A change has the same columns and fields as there, and the type and the time besides.
func (h *handlers) exportHistory(ctx context.Context, w *stream, by *access.Caller, search service.HistorySearch, asCSV bool) error {
	search.Limit = exportPageSize
	return exportPages(ctx, w, "history", slices.Concat(csvHeading, []string{"type", "time"}), asCSV, func(e exporter) (bool, error) {
		items, next, err := h.service.History(ctx, by, search)
		for i := 0; i < len(items) && err == nil; i++ {
			switch item := h.viewItem(by, items[i]); {
			case asCSV:
				err = e.table.WriteAll(each(csvRows(asChange(item)), func(row []string) []string { return append(row, string(item.Type), item.Time.Format(time.RFC3339)) }))
			case item.Change != nil:
				err = e.lines.Encode(struct {
					*Change
					Type HistoryType `json:"type"`
					Time time.Time   `json:"time"`
				}{item.Change, item.Type, item.Time})
			default:
				err = e.lines.Encode(item)
			}
		}
		search.From = orDefault(next, search.From)
		return next == nil, err
	})
}

// asChange puts any item in the form of a change, for the rows of a table.
func asChange(item HistoryItem) Change {
	switch r, e, d := item.Rollout, item.OutsideEdit, item.Deploy; {
	case r != nil:
		c := Change{ID: r.ID, CreatedAt: r.CreatedAt, State: State(r.State), Applied: r.Progress.Succeeded > 0, Actor: r.Actor, Reason: r.Reason, Labels: r.Labels, Operations: r.Operations, Error: r.Error}
		if len(c.Operations) == 0 { // it is a revert
			c.Diff = []DiffEntry{{}}
		}
		return c
	case e != nil:
		return Change{CreatedAt: item.Time, Target: e.Target, Applied: true, Actor: e.Actor, Diff: e.Diff}
	case d != nil:
		return Change{CreatedAt: item.Time, Target: d.Target, Applied: true, Actor: d.Actor,
			Diff: []DiffEntry{{Kind: "image", Before: &Value{Value: new(strings.Join(d.Before, " "))}, After: &Value{Value: new(strings.Join(d.After, " "))}}}}
	}
	return *item.Change
}

// csvRows returns a row for each edit of a change, or if it made none for each that it asked for.
func csvRows(c Change) (rows [][]string) {
	if len(c.Diff) == 0 {
		for _, op := range c.Operations {
			kind, verb, _ := strings.Cut(string(op.Op), ".")
			entry := DiffEntry{Container: op.Container, Kind: Kind(kind), Name: cmp.Or(op.Name, string(op.Probe))}
			if verb == "set" {
				entry.After = &Value{Value: op.Value, SecretRef: op.SecretRef, ValueFrom: op.ValueFrom, Spec: op.Spec, Masked: op.Masked, KeyVaultURL: op.KeyVaultURL, Identity: op.Identity}
			}
			if verb == "replace" {
				entry.Before, entry.After = &Value{Value: &op.Old}, &Value{Value: op.New, Masked: op.Masked}
			}
			c.Diff = append(c.Diff, entry)
		}
	}
	labels := ""
	if len(c.Labels) > 0 {
		labels = jsonText(c.Labels)
	}
	for _, e := range c.Diff {
		rows = append(rows, each([]string{c.ID, c.CreatedAt.Format(time.RFC3339), c.Target.Ref, string(c.State), strconv.FormatBool(c.Applied), c.Actor.Name,
			c.Actor.OnBehalfOf, c.Reason, labels, e.Container, string(e.Kind), e.Name, csvValue(e.Before), csvValue(e.After), cmp.Or(c.Error, &Failure{}).Detail}, inert))
	}
	return rows
}

func jsonText(v any) string {
	data, _ := json.Marshal(v) // the API's own types
	return string(data)
}

func csvValue(v *Value) string {
	switch {
	case v == nil:
		return ""
	case v.Value != nil:
		return *v.Value
	}
	return jsonText(v)
}

// inert keeps a spreadsheet from taking a cell for a formula.
func inert(cell string) string {
	if trimmed := strings.TrimLeft(cell, " \t\r\n"); trimmed != "" && strings.ContainsRune("=+-@＝＋－＠", []rune(trimmed)[0]) || strings.HasPrefix(cell, "\t") || strings.HasPrefix(cell, "\r") {
		return "'" + cell
	}
	return cell
}
