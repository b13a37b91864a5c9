package containerapps

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/amend/amend/internal/platform/azure/arm"
	"github.com/amend/amend/internal/remote"
)

const (
	kindApp = "containerApp"
	kindJob = "job"
)

var idPattern = regexp.MustCompile(arm.GroupPattern + `/providers/Microsoft\.App/(containerApps|jobs)/([a-z0-9][a-z0-9_-]{0,63})/?$`)

func resourceType(kind string) string { return kind + "s" }

// Resolve implements platform.Platform.
func (a *Adapter) Resolve(ref string) (remote.Target, error) {
	match := idPattern.FindStringSubmatch(ref)
	if match == nil {
		return remote.Target{}, &remote.Error{Class: remote.Denied, Code: remote.CodeMalformed,
			Detail: "an Azure target is /subscriptions/ID/resourceGroups/GROUP/providers/Microsoft.App/containerApps/NAME, or the same with jobs/NAME"}
	}
	target := remote.Target{Name: strings.ToLower(match[4]), Platform: Description.Name, Kind: kindApp}
	if strings.EqualFold(match[3], "jobs") {
		target.Kind = kindJob
	}
	target.Ref = fmt.Sprintf("/subscriptions/%s/resourceGroups/%s/providers/Microsoft.App/%s/%s",
		strings.ToLower(match[1]), match[2], resourceType(target.Kind), target.Name)
	target.Key = strings.ToLower(target.Ref)
	return a.scopes.Admit(target)
}
