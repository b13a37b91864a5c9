package containerapps

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/amend/amend/internal/platform/azure/arm"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// This file finds what uses each secret.

type secretRefs []struct {
	SecretRef string `json:"secretRef"`
}

type volume struct {
	Name        string     `json:"name"`
	StorageType string     `json:"storageType"`
	Secrets     secretRefs `json:"secrets"`
}

type trigger struct {
	Auth secretRefs `json:"auth"`
}

// scale is an app's, whose rules each have one kind of trigger, or a job's.
type scale struct {
	Rules []struct {
		Name       string     `json:"name"`
		Auth       secretRefs `json:"auth"`
		HTTP       trigger    `json:"http"`
		TCP        trigger    `json:"tcp"`
		Custom     trigger    `json:"custom"`
		AzureQueue trigger    `json:"azureQueue"`
	} `json:"rules"`
}

func use(secret, format string, args ...any) remote.Use {
	return remote.Use{Kind: remote.KindSecret, Name: secret, By: fmt.Sprintf(format, args...)}
}

func (s scale) uses() (uses []remote.Use) {
	for _, rule := range s.Rules {
		for _, auth := range slices.Concat(rule.Auth, rule.HTTP.Auth, rule.TCP.Auth, rule.Custom.Auth, rule.AzureQueue.Auth) {
			uses = append(uses, use(auth.SecretRef, "scale rule %q", rule.Name))
		}
	}
	return uses
}

// uses returns the template's, if it had the variables and the secrets of w.
func (t template) uses(w workload.Workload) (uses []remote.Use) {
	for _, c := range w.Containers {
		for _, v := range c.Env {
			if v.SecretRef != "" {
				u := use(v.SecretRef, "%s", workload.Key{Container: c.Name, Kind: workload.KindEnv, Name: v.Name})
				u.Container, u.Variable = c.Name, v.Name
				uses = append(uses, u)
			}
		}
	}
	for _, v := range t.Volumes {
		for _, mounted := range v.Secrets {
			uses = append(uses, use(mounted.SecretRef, "volume %q", v.Name))
		}
		for _, s := range w.Secrets {
			if oneOf(v.StorageType, "Secret") && len(v.Secrets) == 0 {
				uses = append(uses, use(s.Name, "volume %q, which mounts every secret", v.Name))
			}
		}
	}
	return append(uses, t.Scale.uses()...)
}

// uses returns all but those of older revisions, if the resource had the variables and the secrets of w.
func (l *snapshot) uses(w workload.Workload) []remote.Use {
	config := l.resource.Properties.Configuration
	uses := slices.Concat(l.resource.Properties.Template.uses(w), config.EventTrigger.Scale.uses(), l.authUses)
	for _, registry := range config.Registries {
		if registry.PasswordSecretRef != "" {
			uses = append(uses, use(registry.PasswordSecretRef, "the password of registry %s", registry.Server))
		}
	}
	return uses
}

func usersOf(secret string, uses []remote.Use) (users []string) {
	for _, u := range uses {
		if u.Name == secret {
			users = append(users, u.By)
		}
	}
	return users
}

// authSetting matches the fields, such as clientSecretSettingName, in which each identity provider names its secret.
var authSetting = regexp.MustCompile(`"(\w+SettingName)"\s*:\s*"([^"]+)"`)

func (l *snapshot) readAuth(ctx context.Context) error {
	var config jsontext.Value
	_, err := l.adapter.client.Get(ctx, l.adapter.call(l.state.Target, "/authConfigs/current", "authConfigs/read"), &config)
	if failure := remote.AsError(err); failure != nil && failure.Code != remote.CodeNotFound {
		return err
	}
	for _, match := range authSetting.FindAllStringSubmatch(string(config), -1) {
		l.authUses = append(l.authUses, use(match[2], "%s of its authentication", match[1]))
	}
	return nil
}

// An activeRevision is one that runs, with the secrets that it uses.
type activeRevision struct {
	remote.Revision
	uses []remote.Use
}

func (l *snapshot) readActiveRevisions(ctx context.Context) error {
	type listed struct {
		Name       string `json:"name"`
		Properties struct {
			Active       bool     `json:"active"`
			RunningState string   `json:"runningState"`
			HealthState  string   `json:"healthState"`
			Template     template `json:"template"`
		} `json:"properties"`
	}
	return arm.EachPage(ctx, l.adapter.client, l.adapter.call(l.state.Target, "/revisions", "revisions/read"), func(page []listed) error {
		for _, r := range page {
			if !r.Properties.Active {
				continue
			}
			t, w := r.Properties.Template, workload.Workload{Secrets: l.state.Workload.Secrets}
			for _, raw := range slices.Concat(t.Containers, t.InitContainers) {
				c, err := raw.decode()
				if err != nil {
					return remote.Unreadable(c.Name, r.Name)
				}
				w.Containers = append(w.Containers, c)
			}
			broken := oneOf(r.Properties.HealthState, "Unhealthy") || oneOf(r.Properties.RunningState, "Failed", "ActivationFailed", "Degraded")
			l.active = append(l.active, activeRevision{remote.Revision{Name: r.Name, Broken: broken}, slices.Concat(t.uses(w), l.authUses)})
		}
		return nil
	})
}

// revisionsUsing returns the active revisions that use a secret, as far as they have been read.
func (l *snapshot) revisionsUsing(secret string) (names []string) {
	for _, r := range l.active {
		if usersOf(secret, r.uses) != nil {
			names = append(names, r.Name)
		}
	}
	return names
}
