package armsim

import (
	"bytes"
	"encoding/json"
	"errors"

	"github.com/google/uuid"
)

// An object is ARM's JSON, held whole so that any field passes through.
type object = map[string]any

func parse(data []byte) (object, error) {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	var o object
	if err := dec.Decode(&o); err != nil {
		return nil, err
	}
	if o == nil {
		return nil, errors.New("the body is null")
	}
	return o, nil
}

func encode(v any) []byte {
	data, _ := json.Marshal(v) // it holds only what JSON can
	return data
}

func clone(o object) object {
	copied, _ := parse(encode(o)) // nil stays nil
	return copied
}

// at returns the object at a path, or nil.
func at(o object, path ...string) object {
	for _, name := range path {
		o, _ = o[name].(object)
	}
	return o
}

// ensure returns the object under a name, making it if need be.
func ensure(o object, name string) object {
	if at(o, name) == nil {
		o[name] = object{}
	}
	return at(o, name)
}

func text(o object, name string) string {
	s, _ := o[name].(string)
	return s
}

// objects returns the objects in the array under a name.
func objects(o object, name string) []object {
	items, _ := o[name].([]any)
	var found []object
	for _, item := range items {
		if member, ok := item.(object); ok {
			found = append(found, member)
		}
	}
	return found
}

// mergePatch applies RFC 7386: objects merge, null deletes, and an array replaces the old one whole.
func mergePatch(target, patch object) {
	for name, value := range patch {
		switch value := value.(type) {
		case nil:
			delete(target, name)
		case object:
			mergePatch(ensure(target, name), value)
		default:
			target[name] = value
		}
	}
}

func newID() string { return uuid.NewString() }
