package owner

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/amend/amend/internal/workload"
)

func TestSnippetsKeepEveryCharacterOfAValue(t *testing.T) {
	f := Forecast{Owner: &Owner{Tool: Helm, BitnamiContainer: "app", Object: Object{PodSpec: "spec.template.spec", Kind: "Deployment"}}}
	for _, value := range []string{"a\u007fb", "a\u0085b", "e\u0301😀", "no", "010", " two\nlines "} {
		snippets := f.Snippets([]workload.Edit{{Key: workload.Key{Container: "app", Kind: workload.KindEnv, Name: "A"}, After: &workload.Setting{Name: "A", Value: &value}}})
		var items []struct{ Value string }
		if err := yaml.Unmarshal([]byte(snippets[0].Content), &items); err != nil || items[0].Value != value {
			t.Errorf("%q became %s", value, snippets[0].Content)
		}
		probe := workload.Setting{Name: "liveness", Probe: &workload.Probe{Exec: &workload.Exec{Command: []string{value}}}}
		snippets = f.Snippets([]workload.Edit{{Key: workload.Key{Container: "app", Kind: workload.KindProbe, Name: "liveness"}, After: &probe}})
		if snippets[1].Format != "terraform" || strings.Contains(snippets[1].Content, "é") {
			t.Errorf("%q was normalised in %s", value, snippets[1].Content)
		}
	}
}
