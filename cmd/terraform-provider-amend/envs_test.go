//go:build unix

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/amend/amend/client"
	. "github.com/amend/amend/internal/server/servertest"
)

func variables(label, target, rest string) string {
	return fmt.Sprintf("resource \"amend_envs\" %q {\ntarget = %q\n%s\n}\n", label, target, rest)
}

func testMap(s scene) {
	id := s.App("shop", "OTHER=1", "SAME=1", "TAKEN=theirs")
	s.Apply(id, `{"op":"secret.set","name":"db","value":"x"}`)
	write := func(label, values string, version int) {
		s.Write("envs.tf", variables(label, id, fmt.Sprintf("values = {%s}\nsecret_refs = {DB = \"db\"}\nvalues_wo = {PIN = \"hunter%d\"}\nvalues_wo_version = %[2]d", values, version)))
	}
	write("all", `A = "1", TAKEN = "ours"`, 1)
	s.Run(apply, 1, `has other values for "TAKEN"`)
	write("all", `A = "1", SAME = "1", API_KEY = "abc-123-def"`, 1)
	s.Run(apply, 0)
	state, _ := os.ReadFile(filepath.Join(s.Dir, "terraform.tfstate"))
	if changes := As[client.ChangeList](s.Get("/v1/changes")).Items; len(changes) != 2 || len(changes[0].Diff) != 4 || strings.Contains(string(state), "hunter") {
		s.T.Errorf("the changes are %+v, and the state %s", changes, state)
	}
	s.Run(planChanges, 0)

	s.Apply(id, "A=edited", "PIN=edited", "API_KEY")
	s.Run(apply, 0, `"edited" -> "1"`)
	write("all", `B = "2", API_KEY = "abc-123-def"`, 2)
	s.Run(apply, 0)
	const want = "OTHER=1 TAKEN=theirs DB=@db PIN=hunter2 API_KEY=abc-123-def B=2"
	s.WantEnv(id, want)
	write("renamed", `B = "2", API_KEY = "abc-123-def"`, 2)
	s.Run(apply, 0)
	s.Run(planChanges, 0)

	s.Write("taken.tf", variables("taken", id, `values = {TAKEN = "ours"}`)+fmt.Sprintf("import {\nto = amend_envs.taken\nid = \"%s|TAKEN\"\n}\n", id))
	s.Run(apply, 0, `"theirs" -> "ours"`)
	s.Run("destroy -auto-approve", 0)
	s.WantEnv(id, "OTHER=1")
}

func testApproval(s scene) {
	id := s.App("shop")
	s.Stop()
	s.Settings.Config = s.Write("access.yaml", `policies: [{targets: ["**"], approvals: 1}]`)
	s.Start()
	s.Workspace.Env = append(s.Workspace.Env, "AMEND_URL="+s.URL)
	s.Write("envs.tf", variables("all", id, "values = {A = 1, B = 2}\ntimeouts {\ncreate = \"2s\"\n}"))
	s.Run(apply, 1, "awaits approval. An approver can run: amend approve chg_", "needed approval, and the time ran out")
}
