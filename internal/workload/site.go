package workload

import (
	"regexp"
	"slices"
	"strings"
)

// This file has what sets a Workload that IsSite apart.

// ConnectionTypes has, for each type of a site's connection strings, the prefix of the variable that its process gets.
var ConnectionTypes = map[string]string{
	"SQLServer": "SQLCONNSTR_", "SQLAzure": "SQLAZURECONNSTR_", "MySql": "MYSQLCONNSTR_", "PostgreSQL": "POSTGRESQLCONNSTR_", "Custom": "CUSTOMCONNSTR_",
	"NotificationHub": "NOTIFICATIONHUBCONNSTR_", "ServiceBus": "SERVICEBUSCONNSTR_", "EventHub": "EVENTHUBCONNSTR_", "ApiHub": "APIHUBCONNSTR_",
	"DocDb": "DOCDBCONNSTR_", "RedisCache": "REDISCACHECONNSTR_",
}

// ConnectionVariable returns the name of the variable that stands for a connection string, or "" if its type is not known.
func ConnectionVariable(connectionType, name string) string {
	for known, prefix := range ConnectionTypes {
		if strings.EqualFold(known, connectionType) {
			return prefix + name
		}
	}
	return ""
}

// ConnectionOf is its inverse. The type is empty for the name of an app setting.
func ConnectionOf(variable string) (connectionType, name string) {
	for known, prefix := range ConnectionTypes {
		if len(variable) > len(prefix) && strings.EqualFold(variable[:len(prefix)], prefix) {
			return known, variable[len(prefix):]
		}
	}
	return "", variable
}

var siteReference = regexp.MustCompile(`(?i)^\s*@Microsoft\.(KeyVault|AppConfiguration)\s*\(`)

// SiteReference returns "keyvault" or "appconfiguration" for text that a site would take as a reference to one of those, and otherwise "".
func SiteReference(text string) string {
	if match := siteReference.FindStringSubmatch(text); match != nil {
		return strings.ToLower(match[1])
	}
	return ""
}

// HealthPath returns a site's one probe.
func HealthPath(path string) *Setting {
	return &Setting{Name: Readiness, Probe: &Probe{HTTPGet: &HTTPGet{Path: &path}}}
}

// Spelled returns a key as the workload has it, which for a site's variable may be in another letter case.
func (w Workload) Spelled(key Key) Key {
	if !w.IsSite || key.Kind != KindEnv {
		return key
	}
	list := *w.list(key)
	if len(w.Removed) > 0 {
		list = slices.Concat(list, w.Removed)
	}
	if i := slices.IndexFunc(list, func(s Setting) bool { return strings.EqualFold(s.Name, key.Name) }); i >= 0 {
		key.Name = list[i].Name
	} else if connectionType, name := ConnectionOf(key.Name); connectionType != "" {
		key.Name = ConnectionVariable(connectionType, name)
	}
	return key
}

func (s *Setting) named(name string) *Setting {
	if s == nil || s.Name == name {
		return s
	}
	s = new(*s)
	s.Name = name
	return s
}

// respelled returns an operation on a site with a name for its key and in each of its settings.
func (op Operation) respelled(name string) Operation {
	op.Key.Name, op.Set, op.Restore = name, op.Set.named(name), slices.Clone(op.Restore)
	if op.Expect != nil {
		op.Expect = &Expect{Setting: op.Expect.Setting.named(name)}
	}
	for i := range op.Restore {
		op.Restore[i].Setting.Name = name
	}
	return op
}

// SortByName gives a site's variables the one order that they have.
func SortByName(env []Setting) {
	slices.SortFunc(env, func(a, b Setting) int { return strings.Compare(strings.ToLower(a.Name), strings.ToLower(b.Name)) })
}

var vaultSecret = regexp.MustCompile(`(?i)(?:SecretName=|/secrets/)([a-z0-9-]+)`)

// VaultSecret returns the name of the secret that a site's Key Vault reference is to, or "".
func VaultSecret(text string) string {
	if match := vaultSecret.FindStringSubmatch(text); match != nil && SiteReference(text) == "keyvault" {
		return match[1]
	}
	return ""
}
