package platform

import (
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/amend/amend/internal/workload"
)

// Splice returns the JSON array for the settings in now. The array raw is what
// was decoded into was; an entry that has not changed is copied from it byte for
// byte, and any other is made by encode. No settings give [], never null.
func Splice[T any](raw jsontext.Value, was, now []workload.Setting, encode func(workload.Setting) T) jsontext.Value {
	var entries []jsontext.Value
	_ = json.Unmarshal(raw, &entries) // it has been decoded once, or is absent
	unused := map[string][]int{}
	for i, s := range was {
		unused[s.Name] = append(unused[s.Name], i)
	}
	out := make([]any, len(now))
	for i, s := range now {
		candidates := unused[s.Name]
		found := slices.IndexFunc(candidates, func(j int) bool { return workload.Identical(was[j:j+1], now[i:i+1]) })
		if found < 0 {
			out[i] = encode(s)
			continue
		}
		out[i] = entries[candidates[found]]
		unused[s.Name] = slices.Delete(candidates, found, found+1)
	}
	array, err := json.Marshal(out, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		panic("platform: a setting holds malformed JSON") // raw fields only come from a decoder
	}
	return array
}
