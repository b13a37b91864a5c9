package terraform

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"
	tfjson "github.com/hashicorp/terraform-json"
	"github.com/zclconf/go-cty/cty"

	"github.com/amend/amend/internal/owner"
)

// The types of resource that can write a workload.
const (
	typeApp         = "azurerm_container_app"
	typeJob         = "azurerm_container_app_job"
	typeAzAPI       = "azapi_resource"
	typeAzAPIUpdate = "azapi_update_resource"
	typeAzAPIAction = "azapi_resource_action"
	typeRelease     = "helm_release"
)

var workloadID = regexp.MustCompile(`(?i)^/subscriptions/[^/]+/resourceGroups/[^/]+/providers/Microsoft\.App/(containerApps|jobs)/[^/]+$`)

// An Owner is a resource that manages the workload with an ARM id or an ARN, or a Helm release.
type Owner struct {
	Type, Address      string
	ID                 string
	Namespace, Release string
}

// A State is all that is taken from a state file.
type State struct {
	// Owners has those that create a workload before those that only update one.
	Owners []Owner
	// Others counts the remaining managed resources, by provider.
	Others map[string]int
}

// ReadState reads a raw version 4 state, or the output of terraform show -json.
func ReadState(text []byte) (State, error) {
	s := State{Others: map[string]int{}}
	switch form, err := identify(text); {
	case err != nil:
		return s, err
	case form == shownPlan:
		return s, errors.New("it is a plan; for the state, run terraform show -json without a file")
	case form == rawState:
		if err := s.readRaw(text); err != nil {
			return s, err
		}
	default:
		var shown tfjson.State
		if err := decode(text, &shown); err != nil {
			return s, err
		}
		if shown.Values != nil {
			if err := s.readModule(shown.Values.RootModule); err != nil {
				return s, err
			}
		}
	}
	updates := func(o Owner) int { return strings.Count(o.Type, typeAzAPIUpdate) }
	slices.SortFunc(s.Owners, func(a, b Owner) int { return cmp.Or(updates(a)-updates(b), cmp.Compare(a.Address, b.Address)) })
	return s, nil
}

func (s *State) readModule(m *tfjson.StateModule) error {
	if m == nil {
		return nil
	}
	for _, r := range m.Resources {
		if r != nil && r.Mode == tfjson.ManagedResourceMode && r.DeposedKey == "" {
			if err := s.add(r.Type, r.Address, r.AttributeValues); err != nil {
				return err
			}
		}
	}
	for _, child := range m.ChildModules {
		if err := s.readModule(child); err != nil {
			return err
		}
	}
	return nil
}

func (s *State) readRaw(text []byte) error {
	var raw struct {
		Resources []struct {
			Module, Mode, Type, Name string
			Instances                []struct {
				IndexKey   json.RawMessage `json:"index_key"`
				Deposed    string
				Attributes json.RawMessage
			}
		}
	}
	if err := decode(text, &raw); err != nil {
		return err
	}
	for _, r := range raw.Resources {
		for _, instance := range r.Instances {
			if r.Mode != "managed" || instance.Deposed != "" {
				continue
			}
			address := strings.TrimPrefix(r.Module+"."+r.Type+"."+r.Name, ".") + index(instance.IndexKey)
			if err := s.add(r.Type, address, instance.Attributes); err != nil {
				return err
			}
		}
	}
	return nil
}

// index writes the number of a count or the key of a for_each as an address has it.
func index(key json.RawMessage) string {
	var name string
	switch {
	case key == nil || string(key) == "null":
		return ""
	case json.Unmarshal(key, &name) == nil:
		key = hclwrite.TokensForValue(cty.StringVal(name)).Bytes()
	}
	return "[" + string(key) + "]"
}

func (s *State) add(resourceType, address string, attributes any) error {
	switch resourceType {
	case owner.ECSService:
		var service ecsService
		err := recode(attributes, &service)
		s.Owners = append(s.Owners, Owner{Type: resourceType, Address: address, ID: service.ref()})
		return err
	case typeTaskDefinition: // it reaches a target only through a service
		return nil
	}
	var a struct{ ID, Name, Namespace string }
	if slices.Contains([]string{typeApp, typeJob, typeAzAPI, typeAzAPIUpdate, typeRelease}, resourceType) || owner.IsSite(resourceType) {
		if err := recode(attributes, &a); err != nil {
			return fmt.Errorf("%s: %w", address, err)
		}
	}
	id, _, _ := strings.Cut(a.ID, "?") // azapi keeps the api-version of an import
	switch {
	case resourceType == typeRelease && a.Name != "":
		s.Owners = append(s.Owners, Owner{Type: resourceType, Address: address, Namespace: cmp.Or(a.Namespace, "default"), Release: a.Name})
	case workloadID.MatchString(id), owner.IsSite(resourceType) && siteID.MatchString(id):
		s.Owners = append(s.Owners, Owner{Type: resourceType, Address: address, ID: id})
	default:
		provider, _, _ := strings.Cut(resourceType, "_")
		s.Others[provider]++
	}
	return nil
}
