package kubernetes_test

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/amend/amend/client"
)

func testPrometheus(s *scene) {
	ref, address := s.create("shop", manifest{container: ready}), s.cluster.Prometheus(s.T, s.namespace)
	s.Stop()
	s.Settings.Config = filepath.Join(s.T.TempDir(), "access.yaml")
	err := os.WriteFile(s.Settings.Config, fmt.Appendf(nil, `
checks:
  - name: errors
    targets: ["k8s://test/*/deployment/*"]
    prometheus: {url: %q, query: 'max_over_time(error_ratio{namespace="{{ namespace }}", pod=~"{{ name }}-.*"}[3s])', max: 0.05}
    interval: 500ms
    window: 12s
    noData: fail`, address), 0o600)
	if err != nil {
		s.T.Fatal(err)
	}
	s.Start()
	if c := s.Apply(ref, "A=1"); len(c.Warnings) > 0 {
		s.T.Errorf("a good change has %+v", c.Warnings)
	}
	s.Submit(ref, "A=errors").Ends(client.StateRolledBack, "check_failed", "the query gave 0.5")
	s.want(ref, firstContainer+".env[0].value", "1")
}
