// Package yamlfile reads YAML strictly, keeping scalars as they were typed and
// the line of each part.
package yamlfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/amend/amend/internal/files/textfile"
)

// A Document is one parsed file.
type Document struct {
	text []byte
	root yaml.Node
}

var goNames = regexp.MustCompile(`^yaml: (unmarshal errors:\n\s*)?| in type [\w.]+| into [\w.\[\]*]+`)

func plain(err error) error {
	return errors.New(strings.NewReplacer("\n  ", "\n", "not found", "is not known", "cannot unmarshal", "this cannot be").Replace(goNames.ReplaceAllString(err.Error(), "")))
}

// Parse reads a file that holds at most one document.
func Parse(data []byte) (*Document, error) {
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, err
	}
	d := &Document{text: text}
	dec := yaml.NewDecoder(bytes.NewReader(text))
	if err := dec.Decode(&d.root); err != nil && !errors.Is(err, io.EOF) {
		if err = plain(err); !strings.HasPrefix(err.Error(), "line ") { // the parser leaves out only the first
			err = fmt.Errorf("line 1: %w", err)
		}
		return nil, err
	}
	var next yaml.Node
	if err := dec.Decode(&next); err == nil && next.Content[0].Tag != "!!null" {
		return nil, fmt.Errorf("line %d: a second document starts here; keep one to a file", next.Line)
	} else if err != nil && !errors.Is(err, io.EOF) {
		return nil, plain(err)
	}
	return d, unclear(&d.root, 0)
}

// unclear finds what YAML would read as something that nobody typed: a value
// that is missing, or was taken for a comment or a tag. A top-level key may be blank.
func unclear(node *yaml.Node, depth int) error {
	if blank := node.Kind == yaml.ScalarNode && node.Tag == "!!null" && node.Value == ""; blank && depth > 2 {
		return fmt.Errorf(`line %d has no value; leave the key out, write "" for empty text, and quote text that starts with #`, node.Line)
	} else if node.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(node.Tag, "!!") {
		return fmt.Errorf("line %d: text that starts with ! needs quotes", node.Line)
	}
	for _, child := range node.Content {
		if err := unclear(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// Decode fills in a struct. An unknown or repeated key is an error.
func (d *Document) Decode(into any) error {
	dec := yaml.NewDecoder(bytes.NewReader(d.text))
	dec.KnownFields(true)
	if err := dec.Decode(into); err != nil && !errors.Is(err, io.EOF) {
		return plain(err)
	}
	return nil
}

// Line returns the line of the part at a JSON pointer, or of the nearest part above it.
func (d *Document) Line(pointer string) int {
	if len(d.root.Content) == 0 {
		return 1
	}
	node := d.root.Content[0]
	line := node.Line
	for step := range strings.SplitSeq(strings.Trim(pointer, "/"), "/") {
		children := node.Content
		for i, child := range children {
			if node.Kind == yaml.SequenceNode && step == strconv.Itoa(i) {
				node, line = child, child.Line
				break
			} else if node.Kind == yaml.MappingNode && i%2 == 0 && child.Value == step {
				node, line = children[i+1], child.Line
				break
			}
		}
	}
	return line
}

// Change returns the document as the JSON body of a change.
func (d *Document) Change() ([]byte, error) {
	if len(d.root.Content) == 0 {
		return nil, errors.New("the file is empty")
	}
	return Change(d.root.Content[0], func(text string) string { return text })
}

// typed matches the fields of a change that are not text. In any other, no, 010 and 1.10 stay as typed.
var (
	typed   = regexp.MustCompile(`Seconds$|Threshold$|^(port|sensitive|replace|absent|enabled|rollback|optional|override)$`)
	literal = regexp.MustCompile(`^(true|false|0|[1-9][0-9]*)$`)
)

// Change returns a node as the JSON body of a change, with each text passed through fill.
func Change(node *yaml.Node, fill func(string) string) ([]byte, error) {
	var check any // decoding finds repeated keys, and aliases that never end
	if err := node.Decode(&check); err != nil {
		return nil, plain(err)
	}
	return json.Marshal(toJSON(node, "", fill))
}

func toJSON(node *yaml.Node, key string, fill func(string) string) any {
	switch node.Kind {
	case yaml.AliasNode:
		return toJSON(node.Alias, key, fill)
	case yaml.MappingNode:
		fields := map[string]any{}
		for i := 0; i < len(node.Content); i += 2 {
			name := node.Content[i].Value
			fields[name] = toJSON(node.Content[i+1], name, fill)
		}
		return fields
	case yaml.SequenceNode:
		items := make([]any, len(node.Content))
		for i, item := range node.Content {
			items[i] = toJSON(item, "", fill)
		}
		return items
	}
	if typed.MatchString(key) && node.Style == 0 && literal.MatchString(strings.ToLower(node.Value)) {
		return json.RawMessage(strings.ToLower(node.Value))
	}
	return fill(node.Value)
}
