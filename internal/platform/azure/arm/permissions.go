package arm

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"github.com/amend/amend/deploy"
	"github.com/amend/amend/internal/remote"
)

const needsAction = "Amend's Azure identity needs the role action %s here"

type permission struct {
	Actions    []string `json:"actions"`
	NotActions []string `json:"notActions"`
}

func (p permission) allows(action string) bool {
	fits := func(pattern string) bool {
		return regexp.MustCompile("(?i)^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$").MatchString(action)
	}
	return slices.ContainsFunc(p.Actions, fits) && !slices.ContainsFunc(p.NotActions, fits)
}

// CheckRight fails if Amend's roles on a resource are known to lack an action. It is only advice, so a list that cannot be read passes.
func (c *Client) CheckRight(ctx context.Context, id, action string) error {
	granted, err := List[permission](ctx, c, Call{Path: id + "/providers/Microsoft.Authorization/permissions", APIVersion: "2022-04-01"})
	if err == nil && !slices.ContainsFunc(granted, func(p permission) bool { return p.allows(action) }) {
		return &remote.Error{Class: remote.Denied, Code: remote.CodeForbidden, Detail: fmt.Sprintf(needsAction, action)}
	}
	return nil
}

// Identity says who the client signs in as, by its token's claims.
func (c *Client) Identity(ctx context.Context) (string, error) {
	who, err := c.principal(ctx)
	return fmt.Sprintf("%s, with the object id %s in the tenant %s", cmp.Or(who.User, who.Application, "an identity"), cmp.Or(who.Object, "unknown"), cmp.Or(who.Tenant, "unknown")), err
}

type principal struct {
	User        string `json:"upn"`
	Application string `json:"appid"`
	Object      string `json:"oid"`
	Tenant      string `json:"tid"`
}

func (c *Client) principal(ctx context.Context) (who principal, _ error) {
	token, err := c.credential.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{c.audience + "/.default"}})
	if parts := strings.Split(token.Token, "."); len(parts) == 3 { // a token need not be readable
		claims, _ := base64.RawURLEncoding.DecodeString(parts[1])
		_ = json.Unmarshal(claims, &who)
	}
	return who, err
}

// A Role is one of the files under deploy/azure, with what it is for. Only its actions that have Part in them apply.
type Role struct{ File, Feature, Part string }

// Lacks returns the actions of some roles that Amend does not have on a resource or a scope.
func (c *Client) Lacks(ctx context.Context, id string, roles ...Role) (lacks []remote.Lack, _ error) {
	id = strings.TrimSuffix(id, "/")
	granted, err := List[permission](ctx, c, Call{Path: id + "/providers/Microsoft.Authorization/permissions", APIVersion: "2022-04-01"})
	if failure := remote.AsError(err); failure != nil && failure.Code != remote.CodeForbidden { // that is the answer to one who has no role there
		return nil, err
	}
	who, _ := c.principal(ctx) // the call has just had a token
	parts := strings.Split(id, "/")
	for _, role := range roles {
		var definition struct {
			Name    string
			Actions []string
		}
		text, _ := deploy.Roles.ReadFile("azure/" + role.File) // a test has each role read
		_ = json.Unmarshal(text, &definition)
		missing := slices.DeleteFunc(definition.Actions, func(action string) bool {
			return !strings.Contains(action, role.Part) || slices.ContainsFunc(granted, func(p permission) bool { return p.allows(action) })
		})
		if len(missing) > 0 {
			lacks = append(lacks, remote.Lack{Feature: role.Feature, Rights: missing, Remedy: fmt.Sprintf(
				`az role definition create --role-definition "$(sed s/SUBSCRIPTION_ID/%s/ deploy/azure/%s)"; az role assignment create --assignee %s --role '%s' --scope '%s'`,
				parts[2], role.File, cmp.Or(who.Object, "OBJECT_ID"), definition.Name, strings.Join(parts[:min(len(parts), 5)], "/"))})
		}
	}
	return lacks, nil
}

// Metrics is the role for checks of the error rate.
var Metrics = Role{File: "role-metrics.json", Feature: "errorRate checks"}
