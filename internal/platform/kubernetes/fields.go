package kubernetes

import (
	"bytes"
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// A managerEntry is one entry of managedFields: the fields that one writer owns.
type managerEntry struct {
	Manager     string         `json:"manager"`
	Operation   string         `json:"operation"`
	Subresource string         `json:"subresource,omitzero"`
	Time        string         `json:"time,omitzero"`
	Fields      jsontext.Value `json:"fieldsV1,omitzero"`
	Unknown     jsontext.Value `json:",embed"`
}

func (e managerEntry) fields() *fieldpath.Set {
	set := fieldpath.NewSet()
	_ = set.FromJSON(bytes.NewReader(e.Fields)) // the API server wrote it with the same package
	return set
}

func (e *managerEntry) setFields(set *fieldpath.Set) { e.Fields, _ = set.ToJSON() } // it came from JSON

// dotted returns the path of nested fields, such as "httpGet.scheme".
func dotted(names string) (path fieldpath.Path) {
	for name := range strings.SplitSeq(names, ".") {
		path = append(path, fieldpath.FieldNameElement(name))
	}
	return path
}

func named(name string) fieldpath.Path {
	return fieldpath.MakePathOrDie(fieldpath.KeyByFields("name", name))
}

// pathOf returns where a variable, a probe or a key is in the object.
func (l *snapshot) pathOf(key workload.Key) fieldpath.Path {
	if l.kind.podSpec == nil {
		return fieldpath.MakePathOrDie("data", key.Name)
	}
	_, list, _ := l.locate(key.Container)
	container := slices.Concat(dotted(strings.Join(l.kind.podSpec, ".")+"."+list), named(key.Container))
	if key.Kind == workload.KindProbe {
		return slices.Concat(container, dotted(key.Name+"Probe"))
	}
	return slices.Concat(container, dotted("env"), named(key.Name))
}

// under returns the fields at or below a path.
func under(set *fieldpath.Set, path fieldpath.Path) *fieldpath.Set {
	return set.Difference(set.RecursiveDifference(fieldpath.NewSet(path)))
}

// below returns a copy of the fields below a path, relative to it.
func below(set *fieldpath.Set, path fieldpath.Path) *fieldpath.Set {
	for _, element := range path {
		set = set.WithPrefix(element)
	}
	return set.Copy()
}

// releaseFields follows an undo. Writing a field's old value back leaves the
// field Amend's, and a server-side apply then fails on the day that it changes it.
// So Amend gives the fields up, and back to the owner from which it took them.
func (l *snapshot) releaseFields(ctx context.Context, keys []workload.Key, input remote.ReviewInput) error {
	entries := slices.Clone(l.object.Metadata.ManagedFields)
	mine := slices.IndexFunc(entries, func(e managerEntry) bool { return e.Manager == fieldManager && e.Subresource == "" })
	if mine < 0 || len(entries) == 1 {
		return nil
	}
	owned, givenUp := entries[mine].fields(), fieldpath.NewSet()
	_, mark, _ := l.ownersFields()
	taken := readNotes(input.Notes, mark)
	for _, key := range keys {
		if l.kind.podSpec != nil && l.state.Workload.Container(key.Container) == nil {
			continue
		}
		// Where the undoing has only brought back an earlier edit, that edit keeps its claim.
		if theirs, known := taken.values[spell(l.pathOf(key))]; !known || theirs == fingerprint(l.state.Workload.Get(key), input) {
			givenUp = givenUp.Union(under(owned, l.pathOf(key)))
		}
	}
	if givenUp.Empty() {
		return nil
	}
	for i, e := range entries {
		if l.isOwners(e) && e.Operation == "Apply" {
			entries[i].setFields(e.fields().Union(readNotes(input.Notes, stamp(e)).fields.Intersection(givenUp)))
		}
	}
	owned = owned.Difference(givenUp)
	if entries[mine].setFields(owned); owned.Empty() {
		entries = slices.Delete(entries, mine, mine+1)
	}
	_, err := l.patch(ctx, []patchStep{{"replace", "/metadata/managedFields", entries}}, url.Values{})
	return err
}
