package httpapi

import (
	"cmp"
	"context"
	"encoding/csv"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/memory"
	"github.com/amend/amend/internal/service"
)

var csvHeading = []string{"id", "createdAt", "target", "state", "applied", "actor", "onBehalfOf", "reason", "labels", "container", "kind", "name", "before", "after", "error"}

// export streams every change that a search finds, holding one page at a time.
func (h *handlers) export(ctx context.Context, w *stream, by *access.Caller, search service.Search, asCSV bool) error {
	table, lines := csv.NewWriter(w), json.NewEncoder(w)
	w.Header().Set("Content-Type", "application/jsonl")
	w.Header().Set("Content-Disposition", `attachment; filename="changes.jsonl"`)
	if asCSV {
		w.Header().Set("Content-Type", "text/csv; charset=utf-8")
		w.Header().Set("Content-Disposition", `attachment; filename="changes.csv"`)
		_ = table.Write(csvHeading) // Error reports it
	}
	for search.Limit = 500; ; {
		release := memory.Mark(ctx)
		changes, next, err := h.service.List(ctx, by, search)
		for _, c := range h.viewChanges(by, changes) {
			if asCSV {
				err = table.WriteAll(csvRows(c))
			} else {
				err = lines.Encode(c)
			}
		}
		if release(); err != nil {
			return err
		}
		if search.BeforeID = next; next == "" {
			table.Flush()
			return table.Error()
		}
	}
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
