package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/go-chi/chi/v5"
	"github.com/go-json-experiment/json/jsontext"
	validator "github.com/oapi-codegen/nethttp-middleware"

	"github.com/amend/amend/internal/service"
	"github.com/amend/amend/internal/workload"
)

// knownParameters refuses a query parameter that the route does not have, since
// ignoring ?dryRun=true, say, would do what the caller meant to avoid.
func (h *handlers) knownParameters(spec *openapi3.T) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var known []string
			for _, p := range spec.Paths.Value(chi.RouteContext(r.Context()).RoutePattern()).GetOperation(r.Method).Parameters {
				if p.Value.In == openapi3.ParameterInQuery {
					known = append(known, p.Value.Name)
				}
			}
			for name := range r.URL.Query() {
				if !slices.Contains(known, name) {
					h.fail(w, r, badParameter(clip(name), "this route has no such parameter; it has "+workload.List(known)))
					return
				}
			}
			next.ServeHTTP(w, r)
		})
	}
}

// validate holds requests to the spec.
func (h *handlers) validate(spec *openapi3.T) func(http.Handler) http.Handler {
	return validator.OapiRequestValidatorWithOptions(spec, &validator.Options{
		DoNotValidateServers: true,
		Options: openapi3filter.Options{MultiError: true, SkipSettingDefaults: true,
			AuthenticationFunc: openapi3filter.NoopAuthenticationFunc}, // authenticate has run
		ErrorHandlerWithOpts: func(_ context.Context, err error, w http.ResponseWriter, r *http.Request, _ validator.ErrorHandlerOpts) {
			h.fail(w, r, invalid(err))
		},
	})
}

// invalid rewords the validator's errors, whose own text quotes the request's values.
func invalid(err error) error {
	request, ok := errors.AsType[*openapi3filter.RequestError](err)
	if !ok {
		return problem(http.StatusNotFound, "route_not_found", "there is no such route; /docs lists them")
	}
	fields := fieldErrors(request.Err)
	switch {
	case request.Parameter != nil && len(fields) > 0:
		return badParameter(request.Parameter.Name, fields[0].Detail)
	case request.Parameter != nil:
		return badParameter(request.Parameter.Name, "it must be "+describe(request.Parameter.Schema.Value))
	case len(fields) > 0:
		return service.InvalidFields(codeInvalid, fields...)
	}
	return problem(http.StatusBadRequest, "malformed_body", "the request needs a body; /docs has examples")
}

func fieldErrors(err error) (fields []service.FieldError) {
	switch err := err.(type) { //nolint:errorlint // it walks the validator's tree one level at a time
	case openapi3.MultiError:
		for _, one := range err {
			fields = append(fields, fieldErrors(one)...)
		}
	case *openapi3.SchemaError:
		var pointer jsontext.Pointer
		for _, token := range err.JSONPointer() {
			pointer = pointer.AppendToken(token)
		}
		detail := schemaAdvice(err)
		if quoted, ok := strings.CutSuffix(strings.TrimPrefix(err.Reason, "property "), " is unsupported"); ok {
			name, _ := strconv.Unquote(quoted)
			pointer = pointer.AppendToken(name)
			detail = "there is no such field; the fields here are " + workload.List(slices.Sorted(maps.Keys(err.Schema.Properties)))
		}
		fields = append(fields, service.FieldError{Pointer: clip(string(pointer)), Detail: detail})
	}
	return fields
}

func schemaAdvice(err *openapi3.SchemaError) string {
	schema := err.Schema
	switch err.SchemaField {
	case "required":
		return "this field is required"
	case "maxItems":
		return fmt.Sprintf("it can have at most %d items; split it", *schema.MaxItems)
	case "minItems", "minLength":
		return "it cannot be empty"
	case "maxLength":
		return fmt.Sprintf("it can have at most %d characters", *schema.MaxLength)
	case "maxProperties":
		if len(schema.Properties) == 0 {
			return fmt.Sprintf("it can have at most %d fields", *schema.MaxProps)
		}
		return "give exactly one of " + workload.List(slices.Sorted(maps.Keys(schema.Properties)))
	case "pattern":
		return "it must match " + schema.Pattern
	case "oneOf":
		return "it must be " + strings.ToLower(strings.TrimSuffix(schema.Description, "."))
	}
	return "it must be " + describe(schema)
}

// describe says in words what a schema takes.
func describe(schema *openapi3.Schema) string {
	switch {
	case len(schema.Enum) > 0:
		values, _ := json.Marshal(schema.Enum)
		return "one of " + string(values)
	case schema.Format == "date-time":
		return "a time such as 2026-01-31T09:00:00Z"
	case schema.Type.Is("string"):
		return "a string, in quotes"
	case schema.Type.Is("boolean"):
		return "true or false, without quotes"
	case schema.Type.Is("integer") && schema.Min != nil && schema.Max != nil:
		return fmt.Sprintf("a whole number from %.0f to %.0f", *schema.Min, *schema.Max)
	case schema.Type.Is("integer") && schema.Min != nil:
		return fmt.Sprintf("a whole number, at least %.0f and of ordinary size", *schema.Min)
	case schema.Type.Is("array") && schema.Example != nil:
		example, _ := json.Marshal(schema.Example)
		return "an array, such as " + string(example)
	case schema.Type.Is("array"):
		return "an array"
	}
	return "an object"
}

// undecodable describes what the spec allows but the generated code cannot read.
func undecodable(err error) error {
	if e, ok := errors.AsType[*InvalidParamFormatError](err); ok {
		return badParameter(e.ParamName, "it is not in the form that /docs gives")
	}
	if e, ok := errors.AsType[*TooManyValuesForParamError](err); ok {
		return badParameter(e.ParamName, "it is given more than once")
	}
	return problem(http.StatusBadRequest, "malformed_json", "the body cannot be read; check its numbers")
}
