//go:build unix

package releasetest

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/amend/amend/api"
)

func TestTheAPIOffersAllThatAReleaseDidAndDemandsNoMore(t *testing.T) {
	if *recordTo != "" {
		record(t, "openapi.yaml", api.Spec)
	}
	eachRelease(t, func(t *testing.T, dir string) {
		for _, broken := range breaks(read(dir, "openapi.yaml"), api.Spec) {
			t.Error(broken)
		}
	})
}

func TestABreakInTheAPIIsFound(t *testing.T) {
	for was, now := range map[string]string{
		"  /v1/plans:": "  /v1/previews:", "required: [target, operations]": "required: [target, operations, reason]",
		"maxItems: 500": "maxItems: 400", "maxLength: 2048": "maxLength: 200", "rolled_back, ": "", "finishedAt:": "endedAt:",
	} {
		if len(breaks(api.Spec, []byte(strings.ReplaceAll(string(api.Spec), was, now)))) == 0 {
			t.Errorf("replacing %q with %q breaks nothing", was, now)
		}
	}
}

// terms are what an API offers its callers, and what it demands of each part of their requests.
type terms struct {
	offers  map[string]bool
	demands map[string][]string
	// longest has the most characters that a part may have, if that is limited.
	longest map[string]uint64
}

func breaks(released, current []byte) (broken []string) {
	was, now := termsOf(released), termsOf(current)
	for offer := range was.offers {
		if !now.offers[offer] {
			broken = append(broken, "no longer offered: "+offer)
		}
	}
	for part, demanded := range was.demands {
		for _, demand := range now.demands[part] {
			if !slices.Contains(demanded, demand) {
				broken = append(broken, "newly demanded: "+part+" "+demand)
			}
		}
		if limit, limited := now.longest[part]; limited && limit < cmp.Or(was.longest[part], math.MaxUint64) {
			broken = append(broken, "must be shorter: "+part)
		}
	}
	return slices.Sorted(slices.Values(broken))
}

func termsOf(spec []byte) terms {
	t := terms{offers: map[string]bool{}, demands: map[string][]string{}, longest: map[string]uint64{}}
	for path, item := range must(openapi3.NewLoader().LoadFromData(spec)).Paths.Map() {
		for method, op := range item.Operations() {
			route := method + " " + path
			t.offers[route], t.demands[route] = true, nil
			for _, p := range slices.Concat(item.Parameters, op.Parameters) {
				if t.addSchema(route+" "+p.Value.In+" "+p.Value.Name, p.Value.Schema, true); p.Value.Required {
					t.demands[route] = append(t.demands[route], p.Value.Name)
				}
			}
			if body := op.RequestBody; body != nil {
				t.demands[route] = append(t.demands[route], fmt.Sprint("a body: ", body.Value.Required))
				for mediaType, content := range body.Value.Content {
					t.addSchema(route+" "+mediaType, content.Schema, true)
				}
			}
			for status, reply := range op.Responses.Map() {
				for header := range maps.Keys(reply.Value.Headers) {
					t.offers[route+" "+status+" "+header] = true
				}
				for mediaType, content := range reply.Value.Content {
					t.addSchema(route+" "+status+" "+mediaType, content.Schema, false)
				}
			}
		}
	}
	return t
}

func (t terms) addSchema(part string, ref *openapi3.SchemaRef, inRequest bool) {
	if ref == nil {
		return
	}
	s := ref.Value
	t.offers[fmt.Sprint(part, " is ", s.Type.Slice(), s.Format)] = true
	for _, value := range s.Enum {
		t.offers[fmt.Sprint(part, " can be ", value)] = true
	}
	if inRequest {
		if s.MaxLength != nil {
			t.longest[part] = *s.MaxLength
		}
		limits := openapi3.Schema{Min: s.Min, Max: s.Max, MinLength: s.MinLength, MinItems: s.MinItems, MaxItems: s.MaxItems, Pattern: s.Pattern}
		t.demands[part] = slices.Concat(t.demands[part], s.Required, []string{string(must(limits.MarshalJSON())), fmt.Sprint("one of a list: ", s.Enum != nil)})
	} else {
		for _, name := range s.Required {
			t.offers[part+" always has "+name] = true
		}
	}
	for name, field := range s.Properties {
		t.addSchema(part+"/"+name, field, inRequest)
	}
	for _, inner := range slices.Concat(s.AllOf, s.OneOf, s.AnyOf) {
		t.addSchema(part, inner, inRequest)
	}
	t.addSchema(part+"[]", s.Items, inRequest)
	t.addSchema(part+"{}", s.AdditionalProperties.Schema, inRequest)
}
