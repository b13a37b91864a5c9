package containerapps

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// A secretEntry is one of ARM's secrets. A read leaves out the value.
type secretEntry struct {
	Name        string         `json:"name"`
	Value       *string        `json:"value,omitzero"`
	KeyVaultURL string         `json:"keyVaultUrl,omitzero"`
	Identity    string         `json:"identity,omitzero"`
	Unknown     jsontext.Value `json:",embed"`
}

func (e secretEntry) setting() workload.Setting {
	s := workload.Setting{Name: e.Name, Secret: &workload.Secret{KeyVaultURL: e.KeyVaultURL, Identity: e.Identity}}
	if e.KeyVaultURL == "" && e.Value != nil {
		s.Secret.Value = []byte(*e.Value)
	}
	return s
}

// Open implements platform.Opener.
func (l *snapshot) Open(ctx context.Context, need remote.Need) (_ platform.Snapshot, err error) {
	opened := *l
	if need.Users && l.state.Target.Kind == kindApp {
		err = opened.readUsers(ctx, need)
	}
	if err == nil && need.Values {
		err = opened.readValues(ctx, need.Keys)
	}
	return &opened, err
}

// readUsers reads only what could make a difference, since each costs a call and a right.
func (l *snapshot) readUsers(ctx context.Context, need remote.Need) error {
	if slices.ContainsFunc(need.Keys, func(key workload.Key) bool {
		return key.Kind == workload.KindSecret && l.state.Workload.Get(key) != nil && usersOf(key.Name, l.state.Uses) == nil
	}) {
		if err := l.readAuth(ctx); err != nil {
			return err
		}
	}
	if l.singleMode() && l.state.CameUp {
		return nil
	} else if err := l.readActiveRevisions(ctx); err != nil || l.singleMode() {
		return err
	}
	for _, r := range l.active {
		if slices.ContainsFunc(need.Keys, func(key workload.Key) bool {
			return key == workload.Restart || key.Kind == workload.KindSecret && usersOf(key.Name, r.uses) != nil
		}) {
			l.state.Revisions = append(l.state.Revisions, r.Revision)
		}
	}
	if l.state.Revisions == nil {
		return nil
	}
	return l.adapter.client.CheckRight(ctx, l.state.Target.Ref, l.revisionCall("", "", restartAction).Action)
}

const listSecretsAction = "listSecrets/action"

// readValues lists the secrets. The list has no version, so it counts only if the resource is the same after it as before.
func (l *snapshot) readValues(ctx context.Context, keys []workload.Key) error {
	var list struct {
		Value []secretEntry `json:"value"`
	}
	if err := l.adapter.client.Post(ctx, l.adapter.call(l.state.Target, "/listSecrets", listSecretsAction), &list); err != nil {
		return err
	}
	after, err := l.adapter.Read(ctx, l.state.Target.Ref)
	if err != nil {
		return err
	} else if after.State().Version != l.state.Version || len(list.Value) != len(l.state.Workload.Secrets) {
		return remote.Stale()
	}
	l.listed = map[string]secretEntry{}
	for _, entry := range list.Value {
		if entry.KeyVaultURL != "" { // the vault's value, if it comes too, is not the app's to keep
			entry.Value = nil
		}
		l.listed[entry.Name] = entry
	}
	secrets := slices.Clone(l.state.Workload.Secrets)
	for i, s := range secrets {
		entry, ok := l.listed[s.Name]
		if !ok {
			return remote.Stale()
		} else if slices.Contains(keys, workload.Key{Kind: workload.KindSecret, Name: s.Name}) {
			secrets[i] = entry.setting()
		}
		l.state.SecretValues = append(l.state.SecretValues, string(entry.setting().Secret.Value)+entry.KeyVaultURL)
	}
	l.state.Workload.Secrets = secrets
	return nil
}

// secretsFor returns the whole array for a write, in which each secret that is not edited is as it was listed.
func (l *snapshot) secretsFor(desired workload.Workload) []secretEntry {
	entries := []secretEntry{}
	for _, s := range desired.Secrets {
		entry := l.listed[s.Name]
		if was := l.state.Workload.Get(workload.Key{Kind: workload.KindSecret, Name: s.Name}); was == nil || !workload.Identical([]workload.Setting{*was}, []workload.Setting{s}) {
			if entry = (secretEntry{Name: s.Name, KeyVaultURL: s.Secret.KeyVaultURL, Identity: s.Secret.Identity}); s.Secret.Value != nil {
				entry.Value = new(string(s.Secret.Value))
			}
		}
		entries = append(entries, entry)
	}
	return entries
}

// DryRun implements platform.DryRunner. ARM has none, so it only looks for the right that a plain read has not needed.
func (l *snapshot) DryRun(ctx context.Context, desired workload.Workload) ([]workload.Warning, error) {
	if workload.Identical(desired.Secrets, l.state.Workload.Secrets) {
		return nil, nil
	}
	return nil, l.adapter.client.CheckRight(ctx, l.state.Target.Ref, l.adapter.call(l.state.Target, "", listSecretsAction).Action)
}

func checkSecret(name string, s *workload.Secret, refuse func(field, detail string)) (warnings []workload.Warning) {
	if !secretName.MatchString(name) {
		refuse("name", `on Container Apps a secret's name has only lower-case letters, digits, "-" and ".", and starts and ends with a letter or a digit`)
	}
	if s.KeyVaultURL == "" {
		if len(s.Value) == 0 || !utf8.Valid(s.Value) {
			refuse("value", "on Container Apps a secret is text, and cannot be empty")
		}
		return nil
	}
	address, err := url.Parse(s.KeyVaultURL)
	if err != nil || address.Scheme != "https" || address.User != nil || address.RawQuery != "" || !strings.HasPrefix(address.Path, "/secrets/") {
		refuse("keyVaultUrl", "it looks like https://VAULT.vault.azure.net/secrets/NAME/VERSION")
	} else if strings.Count(strings.Trim(address.Path, "/"), "/") == 1 {
		warnings = append(warnings, workload.Warning{Code: "unversioned_reference", Detail: fmt.Sprintf(
			"secret %q names no version, so Azure will take each new one within 30 minutes and restart the app, with no gate and no rollback", name)})
	}
	if !oneOf(s.Identity, "system", "system-environment") && !strings.HasPrefix(strings.ToLower(s.Identity), "/subscriptions/") {
		refuse("identity", `give "system", or the id of an identity that is assigned to the app`)
	}
	return warnings
}

// reviewSecret refuses to remove a secret that is in use, and has what uses one that is set restarted.
func (l *snapshot) reviewSecret(ops []workload.Operation, i int, result workload.Result, review *remote.Review) *workload.Refusal {
	step := result.Steps[i]
	name, users, revisions := step.Key.Name, usersOf(step.Key.Name, l.uses(result.Workload)), l.revisionsUsing(step.Key.Name)
	if step.After != nil {
		unused := workload.Warning{Code: "secret_unused", Detail: fmt.Sprintf("nothing uses %s, so nothing restarts and its value is not tried", step.Key)}
		if step.Old() != nil { // others may use theirs, so this must prove nothing to a rollout
			unused.Code = remote.CodeNotObserved
		}
		if users == nil && revisions == nil {
			review.Warnings = append(review.Warnings, unused)
		} else if l.state.Target.Kind == kindApp { // a job has nothing to restart
			review.Restarts = []string{l.state.Target.Ref}
		}
		return nil
	}
	// What runs now counts too: Azure keeps a secret for as long as a revision that uses it is active.
	users = append(users, usersOf(name, l.uses(l.state.Workload))...)
	for _, revision := range revisions {
		users = append(users, "active revision "+revision)
	}
	inUse := fmt.Sprintf("%s is used by %s", step.Key, strings.Join(slices.Compact(slices.Sorted(slices.Values(users))), "; "))
	switch {
	case users == nil || step.Old() == nil:
	case ops[i].Undoes && workload.Involves(ops, workload.KindEnv):
		review.Skipped = append(review.Skipped, step.Key)
		review.Warnings = append(review.Warnings, workload.Warning{Code: "secret_left", Detail: inUse + " until this change is made, so it stays; remove it afterwards"})
	default:
		return &workload.Refusal{Operation: i, Field: "name", Code: "secret_in_use", Detail: inUse + ". Take that away first, in a change of its own"}
	}
	return nil
}
