package workload

import (
	"flag"
	"os"
	"slices"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"
)

// TestMain fixes the seed; -rapid.seed on the command line still overrides it.
func TestMain(m *testing.M) {
	if flag.Set("rapid.seed", "1") != nil || flag.Set("rapid.checks", "300") != nil {
		panic("rapid's flags are missing")
	}
	os.Exit(m.Run())
}

var (
	anyName   = rapid.SampledFrom([]string{"A", "B", "C", "D", "E", "a"})
	anyProbe  = rapid.SampledFrom([]string{Liveness, Readiness, Startup})
	anyValue  = rapid.SampledFrom([]string{"", "1", "2", "$(A)", "$(C)-$(E)", "$$"})
	unknown   = rapid.SampledFrom([]jsontext.Value{nil, jsontext.Value(`{"futureX":1}`)})
	anyTiming = rapid.Ptr(rapid.Int32Range(1, 3), true)
)

func drawVariable(t *rapid.T, name string) Setting {
	if rapid.IntRange(0, 3).Draw(t, "reference") == 0 {
		return Setting{Name: name, SecretRef: "db"}
	}
	return Setting{Name: name, Value: new(anyValue.Draw(t, "value"))}
}

func drawProbe(t *rapid.T, name string) Setting {
	p := rapid.SampledFrom([]Probe{
		{HTTPGet: &HTTPGet{Path: new("/"), Port: Port{Number: 80}}},
		{TCPSocket: &TCPSocket{Port: Port{Number: 81}}},
		{Exec: &Exec{Command: []string{"true"}}},
	}).Draw(t, "handler")
	p.PeriodSeconds, p.FailureThreshold = anyTiming.Draw(t, "period"), anyTiming.Draw(t, "failures")
	return Setting{Name: name, Probe: &p}
}

func drawWorkload(t *rapid.T) Workload {
	w := Workload{Containers: []Container{{Name: "app"}, {Name: "init", Init: true}}}
	for i := range w.Containers {
		c := &w.Containers[i]
		for _, name := range rapid.SliceOfN(anyName, 0, 7).Draw(t, "names") { // duplicates included
			s := drawVariable(t, name)
			s.Unknown = unknown.Draw(t, "unknown")
			c.Env = append(c.Env, s)
		}
		for _, name := range rapid.SliceOfDistinct(anyProbe, rapid.ID).Draw(t, "probes") {
			s := drawProbe(t, name)
			s.Probe.Unknown = unknown.Draw(t, "unknown")
			c.Probes = append(c.Probes, s)
		}
	}
	return w
}

func drawOperations(t *rapid.T) []Operation {
	return rapid.SliceOfNDistinct(rapid.Custom(func(t *rapid.T) Operation {
		container := rapid.SampledFrom([]string{"app", "init"}).Draw(t, "container")
		s := drawVariable(t, anyName.Draw(t, "name"))
		if rapid.IntRange(0, 2).Draw(t, "kind") == 0 {
			s = drawProbe(t, anyProbe.Draw(t, "probe"))
		}
		op := Operation{Key: Key{Container: container, Kind: s.Kind(), Name: s.Name}}
		if rapid.IntRange(0, 2).Draw(t, "set") > 0 {
			op.Set, op.Replace = &s, rapid.Bool().Draw(t, "replace")
		}
		return op
	}), 1, 8, func(op Operation) Key { return op.Key }).Draw(t, "operations")
}

func applied(t *rapid.T, w Workload, ops []Operation) Result {
	result, refusal := Apply(w, ops)
	if refusal != nil {
		t.Fatal(refusal)
	}
	return result
}

func requireSame(t *rapid.T, want, got Workload) {
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("-want +got:\n%s", diff)
	}
}

func TestWhatIsNotNamedIsUntouched(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, ops := drawWorkload(t), drawOperations(t)
		unnamed := func(w Workload) Workload {
			w = w.clone()
			for _, op := range ops {
				list := w.list(op.Key)
				*list = without(*list, op.Key.Name)
			}
			return w
		}
		original := w.clone()
		requireSame(t, unnamed(w), unnamed(applied(t, w, ops).Workload))
		requireSame(t, original, w)
	})
}

func TestApplyingTwiceEqualsApplyingOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ops := drawOperations(t)
		once := applied(t, drawWorkload(t), ops)
		twice := applied(t, once.Workload, ops)
		requireSame(t, once.Workload, twice.Workload)
		if edits := twice.Edits(); len(edits) > 0 {
			t.Fatalf("the second time still edits %v", edits[0].Key)
		}
	})
}

func TestTheInverseRestoresTheOriginalInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorkload(t)
		result := applied(t, w, drawOperations(t))
		requireSame(t, w, applied(t, result.Workload, Invert(result.Edits())).Workload)
	})
}

func TestUndoRestoresARunOfChanges(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		original := drawWorkload(t)
		w := original
		var changes [][]Edit
		for range rapid.IntRange(1, 4).Draw(t, "changes") {
			result := applied(t, w, drawOperations(t))
			w, changes = result.Workload, append(changes, result.Edits())
		}
		undone := Undo(w, changes)
		requireSame(t, original, undone)
		if diff := Diff(original, Undo(undone, changes)); len(diff) > 0 {
			t.Fatalf("undoing twice moved %v", diff[0].Key)
		}
	})
}

func TestDiffFindsExactlyWhatWasEdited(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorkload(t)
		result := applied(t, w, drawOperations(t))
		keys := func(edits []Edit) map[Key]bool {
			set := map[Key]bool{}
			for _, e := range edits {
				set[e.Key] = result.Workload.Holds(e)
			}
			return set
		}
		edits := slices.DeleteFunc(result.Edits(), func(e Edit) bool { return Equivalent(e.Old(), e.After) })
		if diff := cmp.Diff(keys(edits), keys(Diff(w, result.Workload))); diff != "" {
			t.Fatal(diff)
		}
	})
}
