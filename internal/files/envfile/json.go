package envfile

import (
	"errors"
	"fmt"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tailscale/hujson"

	"github.com/amend/amend/internal/workload"
)

// maxPunctuation bounds the values of a document, and so how deep the parser recurses. It is far more than one change can take.
const maxPunctuation = 20_000

// JSON writes entries as a list that Parse reads back unchanged.
func JSON(entries []Entry) string {
	text, _ := json.Marshal(entries, jsontext.WithIndent("  ")) // they were decoded from JSON
	return string(text) + "\n"
}

// A document is a JSON file that is being read into a File.
type document struct {
	*File
	// breaks are the offsets of its line breaks.
	breaks []int
}

func (f *File) readJSON(text string) error {
	if strings.Count(text, "[")+strings.Count(text, "{")+strings.Count(text, ",") > maxPunctuation {
		return errors.New("it has too many values; split it")
	}
	root, err := hujson.Parse([]byte(text + "\n")) // a last comment needs the line break
	if err != nil {
		var line int
		_, _ = fmt.Sscanf(err.Error(), "hujson: line %d", &line) // the rest can quote a value
		return fmt.Errorf("line %d is not valid JSON", min(line, strings.Count(text, "\n")+1))
	}
	d := document{File: f}
	for i := range len(text) {
		if text[i] == '\n' {
			d.breaks = append(d.breaks, i)
		}
	}
	top := membersOf(root)
	switch list, isList := root.Value.(*hujson.Array); {
	case isList:
		return d.list(list.Elements)
	case top == nil:
		return errors.New("it is JSON, but neither an object nor a list")
	case top["containers"] != nil && top["ref"] != nil:
		return errors.New("it is what amend env list prints; use amend env export to make the file")
	case count(top, "name", "value") == 2 && len(top) == count(top, "name", "value", "slotsetting", "type"):
		return d.list([]hujson.Value{root})
	case count(top, "id", "type", "properties") == 3, count(top, "name", "image", "env") == 3:
		return errors.New("it is a whole Azure resource or container; ask az for its variables alone, as with --query properties.template.containers[0].env")
	case top["isencrypted"] != nil && scalar(*top["isencrypted"]) == "true":
		return errors.New("its values are encrypted; run func settings decrypt first")
	case top["values"] != nil && (top["isencrypted"] != nil || len(top) == count(top, "values", "host", "connectionstrings", "$schema")):
		return d.functionSettings(top)
	}
	return d.flatten("", root, true)
}

// membersOf returns an object's members by their names in lower case, as .NET takes them, or nil for any other value.
func membersOf(v hujson.Value) (members map[string]*hujson.Value) {
	if object, ok := v.Value.(*hujson.Object); ok {
		members = map[string]*hujson.Value{}
		for _, m := range object.Members {
			members[strings.ToLower(scalar(m.Name))] = &m.Value
		}
	}
	return members
}

func count(members map[string]*hujson.Value, names ...string) int {
	return len(slices.DeleteFunc(names, func(name string) bool { return members[name] == nil }))
}

// scalar returns a string's text, and a number or a boolean as it was typed.
func scalar(v hujson.Value) string {
	literal, _ := v.Value.(hujson.Literal)
	return literal.String()
}

func (d document) entry(name string, v hujson.Value) Entry {
	return Entry{Name: name, Line: sort.SearchInts(d.breaks, v.StartOffset) + 1}
}

// flatten adds a variable for each value at or under v, with "__" between the levels. In appsettings.json a ":" in a name is a level too.
func (d document) flatten(name string, v hujson.Value, colonsNest bool) (err error) {
	if len(name) > workload.MaxNameBytes {
		return fmt.Errorf("line %d has a name that is over %d bytes", d.entry("", v).Line, workload.MaxNameBytes)
	}
	under := func(key string, v hujson.Value) {
		if colonsNest {
			key = strings.ReplaceAll(key, ":", "__")
		}
		if name != "" {
			key = name + "__" + key
		}
		if err == nil && key != "$schema" {
			err = d.flatten(key, v, colonsNest)
		}
	}
	switch held := v.Value.(type) {
	case *hujson.Object:
		for _, m := range held.Members {
			under(scalar(m.Name), m.Value)
		}
	case *hujson.Array:
		for i, element := range held.Elements {
			under(strconv.Itoa(i), element)
		}
	case hujson.Literal:
		e := d.entry(name, v)
		if !jsontext.Value(held).IsValid() {
			return fmt.Errorf("line %d has half of a \\u pair", e.Line)
		}
		if e.Value = new(held.String()); held.Kind() == 'n' {
			e.Value = new("")
			d.warn(e, "a variable cannot be null, so it is empty")
		}
		d.add(e)
	}
	return err
}

// functionSettings reads local.settings.json. Its Host is about the local machine.
func (d document) functionSettings(top map[string]*hujson.Value) error {
	if membersOf(*top["values"]) == nil {
		return fmt.Errorf("line %d: Values is not an object", d.entry("", *top["values"]).Line)
	}
	err := d.flatten("", *top["values"], false)
	if top["connectionstrings"] == nil || err != nil {
		return err
	}
	if connections, ok := top["connectionstrings"].Value.(*hujson.Object); ok {
		for _, m := range connections.Members {
			if text := membersOf(m.Value)["connectionstring"]; text != nil {
				m.Value = *text
			}
			err = errors.Join(err, d.flatten("ConnectionStrings__"+scalar(m.Name), m.Value, false))
		}
	}
	return err
}

// list reads names and values as an export, az and the portal give them.
func (d document) list(items []hujson.Value) error {
	for _, item := range items {
		e, members, plain := d.entry("", item), membersOf(item), item.Clone()
		var read struct {
			Entry       `json:",embed"`
			Value       jsontext.Value `json:"value"`
			Type        string         `json:"type"`
			SlotSetting bool           `json:"slotSetting"`
		}
		if plain.Standardize(); json.Unmarshal(plain.Pack(), &read, json.MatchCaseInsensitiveNames(true)) != nil || read.Name == "" {
			return fmt.Errorf(`line %d is not like {"name": "LOG_LEVEL", "value": "info"}`, e.Line)
		}
		read.Line = e.Line
		switch e = read.Entry; read.Value.Kind() {
		case '{', '[':
			return fmt.Errorf("line %d: the value of %s is not text", e.Line, e.Name)
		case 'n':
			if e.SecretRef == "" {
				return fmt.Errorf("line %d: the value of %s is null, as az prints it after a change; take the file from its list command", e.Line, e.Name)
			}
		case 0:
			if count(members, "name", "secretref", "valuefrom", "masked", "sensitive", "slotsetting") < len(members) {
				return fmt.Errorf(`line %d: %s has no "value"`, e.Line, e.Name)
			}
		default:
			e.Value = new(scalar(*members["value"]))
		}
		if read.Type != "" {
			e.Name = workload.ConnectionVariable(read.Type, e.Name)
		}
		if !e.tidy() {
			return fmt.Errorf("line %d has more than one kind of content, or a type of connection string that is not known", e.Line)
		} else if read.SlotSetting {
			d.warn(e, "Amend does not change whether a setting is sticky, so check that it is")
		}
		d.add(e)
	}
	return nil
}

// tidy leaves an entry with exactly one kind of content, and reports whether it could. Azure gives an empty value beside a reference, and none for an empty one.
func (e *Entry) tidy() bool {
	given := len(slices.DeleteFunc([]bool{e.Value != nil && *e.Value != "", e.SecretRef != "", e.ValueFrom != nil, e.Masked}, func(b bool) bool { return !b }))
	if given == 0 {
		e.Value = new("")
	} else if e.Value != nil && *e.Value == "" {
		e.Value = nil
	}
	return e.Name != "" && given <= 1
}
