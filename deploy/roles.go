// Package deploy has the files that install Amend. The server reads the Azure roles from here, to tell which of their actions it lacks.
package deploy

import "embed"

// Roles has azure/role.json, and azure/role-FEATURE.json for each optional one.
//
//go:embed azure/role*.json
var Roles embed.FS
