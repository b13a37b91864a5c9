// Package envfile reads and writes files of variables: .env, and the JSON of .NET, Azure Functions, az and the
// portal. It never expands $NAME, and where a line could mean two things it says so. No message quotes a value.
package envfile

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/amend/amend/internal/files/textfile"
	"github.com/amend/amend/internal/workload"
)

// An Entry is one variable. Its JSON is an item of an exported list.
type Entry struct {
	Name      string           `json:"name"`
	Value     *string          `json:"value,omitzero"`
	SecretRef string           `json:"secretRef,omitzero"`
	ValueFrom *workload.Source `json:"valueFrom,omitzero"`
	// Sensitive asks for the value to be masked. Masked stands for one that an export has left out.
	Sensitive bool `json:"sensitive,omitzero"`
	Masked    bool `json:"masked,omitzero"`
	// Exact says that a value which reads like Amend's description of one, such as "(masked)", is meant.
	Exact bool `json:"exact,omitzero"`
	// Line is the one on which it starts.
	Line int `json:"-"`
}

// Setting returns what the entry sets.
func (e Entry) Setting() *workload.Setting {
	return &workload.Setting{Name: e.Name, Value: e.Value, SecretRef: e.SecretRef, ValueFrom: e.ValueFrom}
}

// A File is what was read from one.
type File struct {
	// Entries are those to set, in order, and Masked the names of those to leave as they are.
	Entries []Entry
	Masked  []string
	// Warnings are about lines that another reader would take differently.
	Warnings []workload.Warning

	first  map[string]Entry
	faults []string
}

// Parse reads a file in any of the formats, and fails if it sets nothing.
func Parse(data []byte) (File, error) {
	data, err := textfile.Decode(data)
	if err != nil {
		return File{}, err
	}
	f, text := File{first: map[string]Entry{}}, strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	if start := strings.TrimSpace(text); start != "" && strings.ContainsAny(start[:1], "{[/") {
		err = f.readJSON(text)
	} else {
		err = f.readDotenv(text)
	}
	if err != nil {
		f.faults = append(f.faults, err.Error())
	}
	if len(f.faults) > maxSaid {
		f.faults = append(f.faults[:maxSaid], fmt.Sprintf("and there are %d more", len(f.faults)-maxSaid))
	}
	if f.faults != nil {
		return File{}, errors.New(strings.Join(f.faults, "; "))
	} else if f.Entries == nil {
		return File{}, errors.New("it sets no variable")
	}
	return f, nil
}

// maxSaid bounds the faults and the warnings of one file.
const maxSaid = 500

// description matches what Amend prints in place of a value.
var description = regexp.MustCompile(`^(\((masked|erased|secret \S+|from \S+)\)|\[masked\]|.* \(sticky\))$`)

// NewEntry returns the entry that exports a setting.
func NewEntry(s workload.Setting) Entry {
	if text, literal := s.Literal(); literal {
		return Entry{Name: s.Name, Value: &text, Exact: description.MatchString(text)}
	}
	return Entry{Name: s.Name, SecretRef: s.SecretRef, ValueFrom: s.ValueFrom}
}

func (f *File) add(e Entry) {
	switch first, again := f.first[e.Name]; {
	case again && first.Masked == e.Masked && workload.Equivalent(first.Setting(), e.Setting()):
		if i := slices.IndexFunc(f.Entries, func(other Entry) bool { return e.Sensitive && other.Name == e.Name }); i >= 0 {
			f.Entries[i].Sensitive = true
		}
	case again:
		f.faults = append(f.faults, fmt.Sprintf("line %d sets %s, as line %d does, to something else", e.Line, e.Name, first.Line))
	case e.Masked:
		f.first[e.Name], f.Masked = e, append(f.Masked, e.Name)
	case !e.Exact && e.Value != nil && description.MatchString(*e.Value):
		f.faults = append(f.faults, fmt.Sprintf("line %d gives %s what Amend prints in place of a value, so use amend env export to make the file", e.Line, e.Name))
	default:
		f.first[e.Name], f.Entries = e, append(f.Entries, e)
	}
}

func (f *File) warn(e Entry, what string) {
	if len(f.Warnings) < maxSaid {
		f.Warnings = append(f.Warnings, workload.Warning{Code: "unclear_line", Detail: fmt.Sprintf("line %d, %s: %s", e.Line, e.Name, what)})
	}
}

// Operations returns those that set the entries in a container.
func (f File) Operations(container string) (ops []workload.Operation) {
	for _, e := range f.Entries {
		ops = append(ops, workload.Operation{Key: workload.Key{Container: container, Kind: workload.KindEnv, Name: e.Name}, Set: e.Setting(), Sensitive: e.Sensitive})
	}
	return ops
}

// Lacks returns, once each, the names of those of a container's variables that the file does not have. Pruning removes them.
func Lacks[V any](f File, variables []V, name func(V) string, anyCase bool) (names []string) {
	has := slices.Clone(f.Masked)
	for _, e := range f.Entries {
		has = append(has, e.Name)
	}
	for _, v := range variables {
		if n := name(v); !slices.ContainsFunc(has, func(other string) bool { return other == n || anyCase && strings.EqualFold(other, n) }) {
			names, has = append(names, n), append(has, n)
		}
	}
	return names
}

// LineOf returns the line behind a JSON pointer into a change that was made from the entries, or 0.
func (f File) LineOf(pointer string) int {
	var i int
	if _, err := fmt.Sscanf(pointer, "/operations/%d/", &i); err != nil || i >= len(f.Entries) {
		return 0
	}
	return f.Entries[i].Line
}
