package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/files/textfile"
	"github.com/amend/amend/internal/files/yamlfile"
)

// readBytes reads a file, or standard input for "-".
func readBytes(path string) ([]byte, error) {
	if path == "-" {
		return io.ReadAll(os.Stdin)
	}
	return os.ReadFile(path)
}

func readText(path string) ([]byte, error) {
	data, err := readBytes(path)
	if err != nil {
		return nil, err
	}
	return textfile.Decode(data)
}

// readValue reads standard input, without the line break that echo adds.
func readValue() (string, error) {
	text, err := readText("-")
	value := strings.TrimSuffix(strings.TrimSuffix(string(text), "\n"), "\r")
	if err != nil || value == "" {
		return "", inputErrorf("standard input is empty, or is not text")
	}
	return value, nil
}

// readChangeFile returns a file's lines, and its change as JSON.
func readChangeFile(path string) (*yamlfile.Document, []byte, error) {
	text, err := readText(path)
	if err != nil {
		return nil, nil, err
	}
	// JSON is YAML but for some escapes, such as surrogate pairs. Blanking those leaves its lines and keys.
	asYAML := text
	if json.Valid(text) {
		asYAML = []byte(strings.NewReplacer(`\\`, "__", `\u`, "__", `\/`, "__", "\t", " ").Replace(string(text)))
	}
	doc, err := yamlfile.Parse(asYAML)
	if err != nil {
		return nil, nil, err
	}
	body, err := doc.Change()
	if json.Valid(text) {
		body = text
	}
	return doc, body, err
}

// readChangeRequest reads a change file whose target is given some other way.
func readChangeRequest(path string) (req client.ChangeRequest, _ error) {
	_, body, err := readChangeFile(path)
	if err != nil {
		return req, err
	}
	dec := json.NewDecoder(bytes.NewReader(body))
	dec.DisallowUnknownFields()
	err = dec.Decode(&req)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok { // its own message can quote a number
		return req, fmt.Errorf("%q has the wrong type", wrong.Field)
	} else if err == nil && req.Target != "" {
		return req, errors.New(`leave out "target"; a rollout's targets are given by its flags`)
	}
	return req, err
}

// atLines rewrites a refusal's pointers as lines of the file that it came from.
func atLines(err error, file string, line func(pointer string) int) error {
	problem, ok := errors.AsType[*client.Problem](err)
	if !ok || len(problem.Errors) == 0 {
		return err
	}
	for i, field := range problem.Errors {
		if n := line(field.Pointer); n > 0 {
			problem.Errors[i].Pointer = fmt.Sprintf("%s, line %d", file, n)
		}
	}
	problem.Detail = problem.Errors[0].Pointer + ": " + problem.Errors[0].Detail
	return problem
}
