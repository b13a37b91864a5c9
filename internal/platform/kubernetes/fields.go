package kubernetes

import (
	"context"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/workload"
)

// A managerEntry is one entry of managedFields: the fields that one writer owns.
type managerEntry struct {
	Manager     string         `json:"manager"`
	Operation   string         `json:"operation"`
	Subresource string         `json:"subresource,omitzero"`
	Time        string         `json:"time,omitzero"`
	Fields      fieldTree      `json:"fieldsV1"`
	Unknown     jsontext.Value `json:",embed"`
}

// A fieldTree has keys such as `f:spec`, `k:{"name":"app"}` and `.`. Its leaves are what is owned.
type fieldTree map[string]fieldTree

// A fieldSet holds a tree's leaves, each as its keys with sep after every one.
type fieldSet map[string]bool

const sep = "\n" // JSON escapes it inside a key

func (t fieldTree) addTo(set fieldSet, prefix string) fieldSet {
	for key, below := range t {
		if len(below) == 0 {
			set[prefix+key+sep] = true
		}
		below.addTo(set, prefix+key+sep)
	}
	return set
}

func (s fieldSet) tree() fieldTree {
	root := fieldTree{}
	for path := range s {
		node := root
		for key := range strings.SplitSeq(strings.TrimSuffix(path, sep), sep) {
			if node[key] == nil {
				node[key] = fieldTree{}
			}
			node = node[key]
		}
	}
	return root
}

// under returns the leaves at or below a path.
func (s fieldSet) under(path string) fieldSet {
	found := maps.Clone(s)
	maps.DeleteFunc(found, func(leaf string, _ bool) bool { return !strings.HasPrefix(leaf, path) })
	return found
}

func fieldPath(names ...string) string { return "f:" + strings.Join(names, sep+"f:") + sep }

func itemPath(name string) string {
	quoted, _ := json.Marshal(name) // it came from JSON
	return `k:{"name":` + string(quoted) + "}" + sep
}

// pathOf returns where a variable or a probe is in a field tree.
func (l *live) pathOf(key workload.Key) string {
	_, list, _ := l.locate(key.Container)
	path := fieldPath(l.kind.podSpec...) + fieldPath(list) + itemPath(key.Container)
	if key.Kind == workload.KindProbe {
		return path + fieldPath(key.Name+"Probe")
	}
	return path + fieldPath("env") + itemPath(key.Name)
}

// Disown implements platform.Live. Writing a field's old value back leaves the
// field Amend's, and a server-side apply then fails on the day that it changes it.
// So Amend gives the fields up, and back to the owner from which it took them.
func (l *live) Disown(ctx context.Context, keys []workload.Key, recall platform.Recall) error {
	entries := slices.Clone(l.object.Metadata.ManagedFields)
	mine := slices.IndexFunc(entries, func(e managerEntry) bool { return e.Manager == fieldManager && e.Subresource == "" })
	if mine < 0 || len(entries) == 1 {
		return nil
	}
	owned, givenUp := entries[mine].Fields.addTo(fieldSet{}, ""), fieldSet{}
	_, mark, _ := l.ownersFields()
	taken := remembered(recall.Memo, mark)
	for _, key := range keys {
		if l.state.Workload.Container(key.Container) == nil {
			continue
		}
		// Where the undoing has only brought back an earlier edit, that edit keeps its claim.
		if known, theirs := isTheirValue(taken, l.pathOf(key), l.state.Workload.Get(key), recall); !known || theirs {
			maps.Copy(givenUp, owned.under(l.pathOf(key)))
		}
	}
	if len(givenUp) == 0 {
		return nil
	}
	maps.DeleteFunc(owned, func(leaf string, _ bool) bool { return givenUp[leaf] })
	entries[mine].Fields = owned.tree()
	for i, e := range entries {
		if l.isOwners(e) && e.Operation == "Apply" {
			theirs := e.Fields.addTo(fieldSet{}, "")
			for leaf := range remembered(recall.Memo, stamp(e)) {
				if givenUp[leaf] {
					theirs[leaf] = true
				}
			}
			entries[i].Fields = theirs.tree()
		}
	}
	if len(owned) == 0 {
		entries = slices.Delete(entries, mine, mine+1)
	}
	_, err := l.patch(ctx, []patchStep{{"replace", "/metadata/managedFields", entries}}, url.Values{})
	return err
}
