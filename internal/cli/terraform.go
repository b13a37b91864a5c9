package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/mod/semver"
	"golang.org/x/term"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/files/textfile"
	"github.com/amend/amend/internal/terraform"
)

// readTerraform parses a file, or standard input for "-".
func readTerraform[T any](path string, parse func([]byte) (T, error)) (parsed T, _ error) {
	if path == "-" && term.IsTerminal(int(os.Stdin.Fd())) {
		return parsed, inputErrorf("name a file, or pipe in the output of: terraform show -json")
	}
	data, err := readBytes(path)
	if bytes.HasPrefix(data, []byte("PK\x03\x04")) {
		err = errors.New("it is a saved plan; give the output of: terraform show -json FILE")
	} else if err == nil {
		data, err = textfile.Decode(data)
	}
	if err == nil {
		parsed, err = parse(data)
	}
	if err != nil {
		return parsed, inputErrorf("%s: %w", cmp.Or(strings.TrimPrefix(path, "-"), "standard input"), err)
	}
	return parsed, nil
}

type tfTargets struct {
	File    string `arg:"" default:"-" help:"A state, or the output of terraform show -json. The default is standard input."`
	State   string `placeholder:"NAME" help:"Name this state, so that what has left it since the last run is forgotten."`
	Cluster string `help:"The cluster of its Helm releases. Needed when Amend has several."`
	Forget  bool   `help:"Forget these resources instead."`
}

func (t *tfTargets) Run(s *session) error {
	state, err := readTerraform(t.File, terraform.ReadState)
	if err != nil {
		return err
	}
	body := client.Declaration{State: t.State, Forget: t.Forget, Resources: []client.OwningResource{}}
	if t.Cluster == "" && slices.ContainsFunc(state.Owners, func(o terraform.Owner) bool { return o.Release != "" }) {
		if t.Cluster, err = s.onlyCluster(); err != nil {
			return err
		}
	}
	for _, o := range state.Owners {
		resource := client.OwningResource{Type: o.Type, Address: o.Address, Target: o.ID}
		if o.Release != "" && t.Cluster == "" {
			state.Others["helm"]++
			continue
		} else if o.Release != "" {
			resource.Release = &client.HelmRelease{Cluster: t.Cluster, Namespace: o.Namespace, Name: o.Release}
		}
		body.Resources = append(body.Resources, resource)
	}
	declared, err := client.Retry[client.Declared](s.ctx, func() (*http.Response, error) { return s.amend.DeclareTerraform(s.ctx, body) })
	if err != nil {
		return err
	}
	var rows [][]string
	recorded := 0
	for _, item := range declared.Items {
		if item.Skipped != "" {
			item.Ref = "skipped: " + item.Skipped
		} else if !t.Forget {
			recorded++
		}
		rows = append(rows, []string{item.Address, item.Ref})
	}
	s.table(struct {
		*client.Declared
		Others map[string]int `json:"others"`
	}{declared, state.Others}, "ADDRESS TARGET", rows)
	if !s.json {
		s.line("", "Recorded %d and forgot %d.%s", recorded, declared.Forgotten, describeOthers(state.Others))
	}
	return nil
}

func describeOthers(counts map[string]int) string {
	var parts []string
	for _, provider := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(counts[provider], " ", provider))
	}
	if parts == nil {
		return ""
	}
	return " Skipped other resources: " + strings.Join(parts, ", ") + "."
}

var clusterOf = regexp.MustCompile(`^k8s://(.+)(?:/[^/]+){3}$`)

// onlyCluster returns the one cluster that the caller sees, or "" if there is none.
func (s *session) onlyCluster() (string, error) {
	targets, err := s.allTargets("k8s://")
	clusters := map[string]bool{}
	for _, target := range targets {
		if match := clusterOf.FindStringSubmatch(target.Ref); match != nil {
			clusters[match[1]] = true
		}
	}
	names := slices.Sorted(maps.Keys(clusters))
	if len(names) > 1 {
		return "", inputErrorf("a state does not say where its Helm releases are; give --cluster, one of %q", names)
	}
	return strings.Join(names, ""), err
}

type tfCheck struct {
	File         string   `arg:"" default:"-" help:"The output of terraform show -json for a saved plan. The default is standard input."`
	AllowUnknown bool     `help:"Pass although something is not known until apply."`
	Accept       []string `placeholder:"NAME" sep:"none" help:"A variable, probe, change or resource address whose loss is meant."`
	AzapiVersion string   `placeholder:"2.4.0" help:"The azapi provider's version. The default is in .terraform.lock.hcl."`
}

var lockedAzAPI = regexp.MustCompile(`(?i)provider\s+"[^"]*/azure/azapi"\s*\{\s*version\s*=\s*"([^"]+)"`)

func (t *tfCheck) Run(s *session) error {
	lock, _ := os.ReadFile(".terraform.lock.hcl") // there need be none
	if match := lockedAzAPI.FindSubmatch(lock); match != nil {
		t.AzapiVersion = cmp.Or(t.AzapiVersion, string(match[1]))
	}
	if t.AzapiVersion = strings.TrimPrefix(t.AzapiVersion, "v"); t.AzapiVersion != "" && !semver.IsValid("v"+t.AzapiVersion) {
		return inputErrorf("--azapi-version takes a version such as 2.4.0")
	}
	plan, err := readTerraform(t.File, terraform.ReadPlan)
	if err != nil {
		return err
	}
	report, err := terraform.Checker{Amend: s.amend, AzAPIVersion: t.AzapiVersion, Accept: t.Accept}.Check(s.ctx, plan)
	if err != nil {
		return err
	}
	faults := len(slices.DeleteFunc(slices.Clone(report.Findings), func(f terraform.Finding) bool { return f.Verdict == terraform.Unknown }))
	unknown := len(report.Findings) - faults
	if s.json {
		s.printJSON(report)
	} else {
		for _, skipped := range report.Skipped {
			s.line("", "skipped %s", skipped)
		}
		for _, f := range report.Findings {
			if f.Verdict == terraform.Unknown {
				s.line(yellow, "unknown: %s", f.Detail)
			} else {
				s.line(red, "error: %s", f.Detail)
			}
			s.line("", "  remedy: %s", f.Remedy)
		}
		if faults > 0 {
			s.line("", "If one of these is meant, pass its name or its resource's address with --accept.")
		}
		s.line("", "Resources checked: %d. To mend: %d. Unknown: %d.", report.Checked, faults, unknown)
	}
	switch {
	case faults > 0:
		return exit(exitConflict)
	case unknown > 0 && !t.AllowUnknown:
		return exit(exitUnknown)
	}
	return nil
}

type tfExport struct {
	listFlags
	As string `enum:"amend,azurerm" default:"amend" help:"amend for resources with import blocks, or azurerm for the blocks inside a container or a site."`
}

func (t *tfExport) Run(s *session) error {
	target, err := s.read(t.listFlags)
	if err != nil {
		return err
	}
	var code []byte
	if t.As == "amend" {
		code = terraform.Resources(terraform.NewLive(target))
	} else if code, err = terraform.AzureRM(terraform.NewLive(target)); err != nil {
		return inputError{err}
	}
	_, err = os.Stdout.Write(code)
	return err
}
