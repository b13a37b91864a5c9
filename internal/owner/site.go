package owner

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/amend/amend/internal/workload"
)

// PingFailures is the app setting that goes with a site's health check path.
const PingFailures = "WEBSITE_HEALTHCHECK_MAXPINGFAILURES"

var siteType = regexp.MustCompile(`^azurerm_((linux|windows)_(web|function)_app(_slot)?|function_app_flex_consumption)$`)

// IsSite reports whether a type of Terraform resource is a web app, a function app or a slot.
func IsSite(resourceType string) bool { return siteType.MatchString(resourceType) }

// siteAttributes has, in upper case, the app settings that azurerm makes from another attribute than app_settings.
var siteAttributes = map[string]string{
	PingFailures:                      "site_config[0].health_check_eviction_time_in_min",
	"DOCKER_REGISTRY_SERVER_URL":      "site_config[0].application_stack",
	"DOCKER_REGISTRY_SERVER_USERNAME": "site_config[0].application_stack",
	"DOCKER_REGISTRY_SERVER_PASSWORD": "site_config[0].application_stack",
	"FUNCTIONS_WORKER_RUNTIME":        "site_config[0].application_stack",
	"FUNCTIONS_EXTENSION_VERSION":     "functions_extension_version",
	"AZUREWEBJOBSSTORAGE":             "storage_account_access_key",
	"AZUREWEBJOBSDASHBOARD":           "builtin_logging_enabled",
}

// SiteAttribute returns that attribute for a setting, or "".
func SiteAttribute(setting string) string { return siteAttributes[strings.ToUpper(setting)] }

func siteIgnorePath(key workload.Key) string {
	switch connectionType, _ := workload.ConnectionOf(key.Name); {
	case key.Kind == workload.KindProbe:
		return "site_config[0].health_check_path"
	case connectionType != "":
		return "connection_string"
	case SiteAttribute(key.Name) != "":
		return SiteAttribute(key.Name)
	}
	return fmt.Sprintf("app_settings[%q]", key.Name)
}
