package arm

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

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
