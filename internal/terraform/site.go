package terraform

import (
	"errors"
	"reflect"
	"regexp"
	"slices"
	"strings"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/amend/amend/internal/owner"
	"github.com/amend/amend/internal/workload"
)

var siteID = regexp.MustCompile(`(?i)^/subscriptions/[^/]+/resourceGroups/[^/]+/providers/Microsoft\.Web/sites/[^/]+(/slots/[^/]+)?$`)

// site is one of azurerm's web or function apps, or a slot of one.
type site struct {
	ID          planned[string]                     `json:"id"`
	Settings    planned[map[string]planned[string]] `json:"app_settings"`
	Connections planned[[]planned[siteConnection]]  `json:"connection_string"`
	Config      planned[[]struct {
		HealthPath planned[string] `json:"health_check_path"`
	}] `json:"site_config"`

	// These say what an update does not send.
	sparesSettings, sparesConnections, sparesConfig bool
	// keepsOthers is true if it changes none of the other attributes from which azurerm makes settings.
	keepsOthers bool
}

type siteConnection struct {
	Name  planned[string] `json:"name"`
	Type  planned[string] `json:"type"`
	Value planned[string] `json:"value"`
}

func siteWrite(change *tfjson.ResourceChange) (*write, error) {
	var before, after site
	if err := errors.Join(recode(change.Change.Before, &before), recode(change.Change.After, &after)); err != nil {
		return nil, err
	}
	switch actions := change.Change.Actions; {
	case actions.Create(): // it refuses to create what exists
		return nil, nil
	case actions.Delete():
		return &write{ResourceChange: change, id: before.ID.value, after: deletion{}}, nil
	case actions.Update():
		was, _ := change.Change.Before.(map[string]any)
		now, _ := change.Change.After.(map[string]any)
		same := func(names ...string) bool {
			return !slices.ContainsFunc(names, func(name string) bool { return !reflect.DeepEqual(was[name], now[name]) })
		}
		after.sparesConnections, after.sparesConfig = same("connection_string"), same("site_config")
		after.sparesSettings = strings.Contains(change.Type, "_web_app") && same("app_settings", "site_config")
		after.keepsOthers = same("site_config", "functions_extension_version", "builtin_logging_enabled", "storage_account_name", "storage_account_access_key", "storage_key_vault_secret_id")
	}
	return &write{ResourceChange: change, id: before.ID.value, before: before, after: after}, nil
}

func (s site) effectOn(_ workload.Workload, key workload.Key) effect {
	if key.Kind == workload.KindProbe {
		return s.healthEffect()
	}
	for name, value := range s.Settings.value {
		if strings.EqualFold(name, key.Name) && s.sparesSettings {
			return spared
		} else if strings.EqualFold(name, key.Name) {
			return variableEffect(key.Name, value, planned[string]{})
		}
	}
	switch connectionType, _ := workload.ConnectionOf(key.Name); {
	case connectionType != "":
		return s.connectionEffect(key.Name)
	case s.sparesSettings:
		return spared
	case s.Settings.unknown:
		return unknowable
	case owner.SiteAttribute(key.Name) == "":
		return leftOut
	case s.keepsOthers:
		return spared
	}
	return effect{unknown: true, why: "azurerm may make this setting from " + owner.SiteAttribute(key.Name)}
}

func (s site) healthEffect() effect {
	switch {
	case s.sparesConfig:
		return spared
	case s.Config.unknown || len(s.Config.value) > 0 && s.Config.value[0].HealthPath.unknown:
		return unknowable
	case len(s.Config.value) == 0 || s.Config.value[0].HealthPath.value == "":
		return leftOut
	}
	return effect{setting: workload.HealthPath(s.Config.value[0].HealthPath.value)}
}

func (s site) connectionEffect(variable string) effect {
	otherwise := leftOut
	if s.sparesConnections {
		return spared
	} else if s.Connections.unknown {
		return unknowable
	}
	for _, c := range s.Connections.value {
		if c.unknown || c.value.Name.unknown || c.value.Type.unknown {
			otherwise = unknowable
		} else if strings.EqualFold(workload.ConnectionVariable(c.value.Type.value, c.value.Name.value), variable) {
			return variableEffect(variable, c.value.Value, planned[string]{})
		}
	}
	return otherwise
}
