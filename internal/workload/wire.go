package workload

import (
	jsonv1 "encoding/json"

	"github.com/go-json-experiment/json"
)

// FromAPI converts a value of the API's types, such as a probe or a source, by way of the JSON that both
// share. The API's types follow the older package's rules, and what their schema has let in always fits.
func FromAPI[Core, API any](in *API) (out *Core) {
	data, _ := jsonv1.Marshal(in)
	_ = json.Unmarshal(data, &out)
	return out
}

// ToAPI goes the other way, and leaves out fields that the API does not know.
func ToAPI[API, Core any](in *Core) (out *API) {
	data, _ := json.Marshal(in)
	_ = jsonv1.Unmarshal(data, &out)
	return out
}
