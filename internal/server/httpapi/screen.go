package httpapi

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/amend/amend/internal/files/textfile"
	"github.com/amend/amend/internal/memory"
	"github.com/amend/amend/internal/service"
)

const (
	maxBodyMiB = 1
	// A sender's event can be larger than any change, and is usually ignored.
	maxEventMiB = 25
	maxDepth    = 32
	// No valid body comes near this, and it bounds the work of reporting on an invalid one.
	maxTokens = 100_000
)

// screen refuses what later stages would silently repair or could not store:
// duplicate fields, invalid UTF-8 and NUL. It leaves a body that is clean JSON.
func (h *handlers) screen(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		err := screenText(r)
		if err == nil && r.Method == http.MethodPost {
			err = screenBody(w, r)
		}
		if err != nil {
			h.fail(w, r, err)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func screenText(r *http.Request) error {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return badParameter("query", "it is not percent-encoded correctly")
	}
	// An empty filter is no filter, which is also how the Go client sends one.
	maps.DeleteFunc(query, func(_ string, values []string) bool { return strings.Join(values, "") == "" })
	r.URL.RawQuery = query.Encode()
	// HTTP allows a list to be spread over several lines.
	for _, name := range []string{"Prefer", "If-Match"} {
		if values := r.Header.Values(name); len(values) > 1 {
			r.Header.Set(name, strings.Join(values, ","))
		}
	}
	query["path"], query["Idempotency-Key"], query["If-Match"] = []string{r.URL.Path}, r.Header.Values("Idempotency-Key"), r.Header.Values("If-Match")
	for name, values := range query {
		if text := strings.Join(values, " "); !utf8.ValidString(text) || strings.Contains(text, "\x00") {
			return badParameter(name, "it must be valid UTF-8 without NUL")
		}
	}
	return nil
}

// readBody charges for some copies of the body.
func readBody(w http.ResponseWriter, r *http.Request, mebibytes int64, copies int) ([]byte, error) {
	limited := http.MaxBytesReader(w, r.Body, mebibytes<<20)
	release := memory.Mark(r.Context())
	body, err := io.ReadAll(memory.Reader(r.Context(), limited, copies))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, problem(http.StatusRequestEntityTooLarge, "body_too_large", fmt.Sprintf("the body is over %d MiB; split it into several changes", mebibytes))
	} else if errors.Is(err, memory.ErrFull) {
		release()
		_, _ = io.Copy(io.Discard, limited) // a sender that is cut off would not see the answer
		return nil, err
	} else if err != nil {
		return nil, problem(http.StatusBadRequest, "malformed_body", "the body did not arrive whole")
	}
	return body, nil
}

// chargeForParsing covers all that is made of a body, in which a small part costs far more than its bytes.
func chargeForParsing(ctx context.Context, body []byte) error {
	const copies, partBytes = 9, 200
	return memory.Charge(ctx, copies*len(body)+partBytes*min(bytes.Count(body, []byte(",")), maxTokens))
}

func screenBody(w http.ResponseWriter, r *http.Request) error {
	body, err := readBody(w, r, maxBodyMiB, 1)
	if err == nil {
		err = chargeForParsing(r.Context(), body)
	}
	if err != nil {
		return err
	}
	if strings.HasSuffix(r.URL.Path, "/env") { // a file, whatever its sender calls it
		r.Header.Set("Content-Type", "text/plain")
	} else if len(body) > 0 {
		// curl -d calls JSON a form unless told otherwise.
		mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
		if mediaType != "" && mediaType != "application/json" && mediaType != "application/x-www-form-urlencoded" {
			return problem(http.StatusUnsupportedMediaType, "unsupported_media_type", `send JSON, with "Content-Type: application/json"`)
		}
		if text, err := textfile.Decode(body); err == nil { // if not, the scan says where
			body = text
		}
		if err := scanJSON(body); err != nil {
			return err
		}
		r.Header.Set("Content-Type", "application/json")
	}
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return nil
}

// scanJSON returns a Problem unless body is exactly one well-formed value. The
// decoder's own messages are not used, since they can quote the text.
func scanJSON(body []byte) error {
	dec := jsontext.NewDecoder(bytes.NewReader(body))
	malformed := func(pointer jsontext.Pointer, offset int64, detail string) error {
		line := bytes.Count(body[:min(int(offset), len(body))], []byte("\n")) + 1
		p := problem(http.StatusBadRequest, "malformed_json", fmt.Sprintf("line %d, byte %d: %s", line, offset, detail))
		p.Errors = []FieldError{{Pointer: clip(string(pointer)), Detail: detail}}
		return p
	}
	for tokens := 1; ; tokens++ {
		token, err := dec.ReadToken()
		if err != nil {
			pointer, offset := dec.StackPointer(), dec.InputOffset()
			if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
				pointer, offset = syntax.JSONPointer, syntax.ByteOffset
			}
			return malformed(pointer, offset, syntaxAdvice(err))
		}
		switch {
		case token.Kind() == '"' && strings.Contains(token.String(), "\x00"):
			return malformed(dec.StackPointer(), dec.InputOffset(), "text cannot contain NUL; encode binary data, for example as base64")
		case token.Kind() == '0' && strings.ContainsAny(token.String(), ".eE"):
			return service.InvalidFields(codeInvalid, service.FieldError{Pointer: clip(string(dec.StackPointer())),
				Detail: "a number must be whole, without a point or an exponent; text goes in quotes"})
		case dec.StackDepth() > maxDepth || tokens > maxTokens:
			return malformed("", dec.InputOffset(), "the body has far more parts or levels than any valid one")
		case dec.StackDepth() > 0:
		case len(bytes.TrimSpace(body[dec.InputOffset():])) > 0:
			return malformed("", dec.InputOffset(), "there is more after the JSON value; send one value")
		default:
			return nil
		}
	}
}

func syntaxAdvice(err error) string {
	switch text := err.Error(); {
	case errors.Is(err, jsontext.ErrDuplicateName):
		return "this field is given twice; keep one"
	case errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF):
		return "the JSON ends too early; check its quotes and brackets"
	case strings.Contains(text, "UTF-8") || strings.Contains(text, "surrogate"):
		return "this is not valid Unicode; send the text as UTF-8"
	}
	return "this is not valid JSON; check quotes, commas and escapes here"
}

// clip shortens text of the caller's that a reply repeats.
func clip(text string) string {
	if len(text) > 200 {
		text = text[:200] + "…"
	}
	return strings.ToValidUTF8(text, "")
}
