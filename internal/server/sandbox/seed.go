package sandbox

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/owner"
	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/platform/azure/armsim"
	"github.com/amend/amend/internal/pulse"
	"github.com/amend/amend/internal/repeat"
	"github.com/amend/amend/internal/rollout"
	"github.com/amend/amend/internal/service"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

// earlier has, by group and app, the values from which the sample history leads
// to those of apps.json. A later start therefore finds no outside edit.
var earlier = map[string]string{
	"shop-prod/checkout-api":            "PAYMENT_TIMEOUT_MS=2500",
	"shop-prod/catalog-api":             "PAGE_SIZE=24",
	"shop-prod/search-api":              "INDEX_NAME=products-v8 FEATURE_TYPO_TOLERANCE=false",
	"shop-prod/order-worker":            "CONCURRENCY=4",
	"shop-prod/storefront":              "LOG_LEVEL=debug",
	"shop-staging/storefront-staging":   "LOG_LEVEL=info",
	"shop-staging/checkout-api-staging": "LOG_LEVEL=info",
	"shop-staging/catalog-api-staging":  "LOG_LEVEL=info",
	"platform-tools/mailer":             "SMTP_PASSWORD=old-sample-password",
}

func appID(groupAndName string) string {
	return subscription + "/resourceGroups/" + strings.Replace(groupAndName, "/", "/providers/Microsoft.App/containerApps/", 1)
}

// sampleRules bind only the sample history's own callers.
const sampleRules = `
tokens: [{name: pipeline, sha256: %q}, {name: portal, sha256: %q}, {name: on-call, sha256: %q}]
grants:
  - {who: {token: pipeline}, role: editor, targets: ["**"]}
  - {who: {token: portal}, role: editor, targets: ["**"]}
  - {who: {token: on-call}, role: approver, targets: ["**"]}
policies: [{targets: ["**/storefront"], approvals: 1, approvalTimeout: 8760h}]`

// Seed calls discover and, if nothing has been changed yet, makes a sample history through the running engine.
func (c *Clouds) Seed(ctx context.Context, db *store.Store, platforms platform.Set, reader *pulse.Reader, log *slog.Logger, wake, discover func()) error {
	if changes, _, err := db.Changes(ctx, store.ChangeQuery{Limit: 1}); err != nil || len(changes) > 0 {
		discover()
		return err
	}
	c.sim.SetTimes(0, 0)
	defer c.sim.SetTimes(operationTime, readyTime)
	for app, pairs := range earlier {
		c.edit(app, "deployer", pairs)
	}
	discover()
	rules, err := access.Parse(fmt.Appendf(nil, sampleRules, access.Hash("pipeline"), access.Hash("portal"), access.Hash("on-call")), platforms.Known, false)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	keeper := access.Fixed(rules)
	s := &story{Clouds: c, service: service.New(db, platforms, keeper, reader, service.Times{}, log, wake)}
	var errs [3]error
	s.pipeline, errs[0] = keeper.Identify(ctx, "pipeline")
	s.portal, errs[1] = keeper.Identify(ctx, "portal")
	s.onCall, errs[2] = keeper.Identify(ctx, "on-call")
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	var threads errgroup.Group
	for _, thread := range []func(context.Context) error{s.checkout, s.search, s.catalog, s.orders, s.storefront, s.staging} {
		threads.Go(func() error { return thread(ctx) })
	}
	return threads.Wait()
}

func (c *Clouds) edit(app, by, pairs string) {
	edit := armsim.Edit{By: by}
	for _, op := range set(pairs) {
		edit.Set = append(edit.Set, armsim.EnvVar{Name: op.Key.Name, Value: *op.Set.Value})
	}
	c.sim.Edit(appID(app), edit)
}

func set(pairs string) (ops []workload.Operation) {
	for pair := range strings.FieldsSeq(pairs) {
		name, value, _ := strings.Cut(pair, "=")
		container, name, named := strings.Cut(name, "/")
		if !named {
			container, name = "", container
		}
		ops = append(ops, workload.Operation{Key: workload.Key{Container: container, Kind: workload.KindEnv, Name: name}, Set: &workload.Setting{Name: name, Value: &value}})
	}
	return ops
}

// A story is the sample history. Each of its threads keeps to its own apps.
type story struct {
	*Clouds
	service                  *service.Service
	pipeline, portal, onCall *access.Caller
}

var noSoak = change.Gate{Enabled: true, TimeoutSeconds: 600, SoakGiven: true, Rollback: true}

// ended waits for a change, unless it awaits approval.
func (s *story) ended(ctx context.Context, c change.Change, err error) (change.Change, error) {
	for err == nil && !c.State.Done() && c.State != change.AwaitingApproval && repeat.Sleep(ctx, 20*time.Millisecond) {
		c, err = s.service.Get(ctx, s.onCall, c.ID)
	}
	return s.service.Await(ctx, s.pipeline, c, 0), errors.Join(err, ctx.Err())
}

func (s *story) apply(ctx context.Context, by *access.Caller, app, reason string, ops []workload.Operation) (change.Change, error) {
	c, err := s.service.Submit(ctx, by, service.Request{Target: app, Reason: reason, Operations: ops, Gate: noSoak})
	return s.ended(ctx, c, err)
}

func (s *story) checkout(ctx context.Context) error {
	_, first := s.apply(ctx, s.onCall, "checkout-api", "The payment gateway is slow at peak", set("PAYMENT_TIMEOUT_MS=4000"))
	_, second := s.apply(ctx, s.pipeline, "checkout-api", "Try the new cache mode", set("CACHE_MODE=broken"))
	return errors.Join(first, second)
}

func (s *story) search(ctx context.Context) error {
	_, first := s.apply(ctx, s.pipeline, "search-api", "Switch to the rebuilt index", set("INDEX_NAME=products-v9"))
	_, second := s.apply(ctx, s.portal, "search-api", "Forgive typos in searches", set("FEATURE_TYPO_TOLERANCE=true"))
	stale := set("INDEX_NAME=products-v8b")
	stale[0].Expect = &workload.Expect{Setting: set("INDEX_NAME=products-v8")[0].Set}
	_, third := s.apply(ctx, s.pipeline, "search-api", "Patch the old index", stale)
	_, fourth := s.service.Declare(ctx, s.pipeline, service.Ownership{State: "shop-prod", Owned: []service.Owned{
		{Ref: appID("shop-prod/search-api"), Resource: owner.Resource{Type: "azurerm_container_app", Address: "module.search.azurerm_container_app.this"}}}})
	return errors.Join(first, second, third, fourth)
}

func (s *story) catalog(ctx context.Context) error {
	_, first := s.apply(ctx, s.portal, "catalog-api", "Show more products on a page", set("PAGE_SIZE=48"))
	probe := workload.Operation{Key: workload.Key{Kind: workload.KindProbe, Name: workload.Readiness},
		Set: &workload.Setting{Name: workload.Readiness, Probe: &workload.Probe{PeriodSeconds: new(int32(30)), FailureThreshold: new(int32(9))}}}
	c, err := s.apply(ctx, s.onCall, "catalog-api", "Ride out the database failover", []workload.Operation{probe})
	if err == nil {
		c, err = s.service.Submit(ctx, s.onCall, service.Request{Reverts: c.ID, Reason: "The failover is over", Gate: noSoak})
	}
	_, err = s.ended(ctx, c, err)
	return errors.Join(first, err)
}

func (s *story) orders(ctx context.Context) error {
	_, first := s.apply(ctx, s.pipeline, "mailer", "Rotate the mail password", set("SMTP_PASSWORD=sample-password"))
	_, second := s.apply(ctx, s.onCall, "order-worker", "Work off the backlog", set("CONCURRENCY=16"))
	s.edit("shop-prod/order-worker", "release-script", "CONCURRENCY=8")
	var err error
	for seen := []change.Drift(nil); err == nil && len(seen) == 0 && repeat.Sleep(ctx, 20*time.Millisecond); {
		if _, err = s.service.Read(ctx, s.onCall, "order-worker"); err == nil {
			seen, _, err = s.service.Drifts(ctx, s.onCall, "order-worker", 0, 1)
		}
	}
	return errors.Join(first, second, err)
}

func (s *story) storefront(ctx context.Context) error {
	c, err := s.apply(ctx, s.pipeline, "storefront", "The incident is closed, so quieten the logs", set("web/LOG_LEVEL=info"))
	if err == nil {
		c, err = s.service.DecideChange(ctx, s.onCall, c.ID, change.Approve, "")
	}
	_, first := s.ended(ctx, c, err)
	_, second := s.apply(ctx, s.portal, "storefront", "Turn on the new checkout for everyone", set("web/FEATURE_NEW_CHECKOUT=true"))
	return errors.Join(first, second)
}

func (s *story) staging(ctx context.Context) error {
	r, err := s.service.SubmitRollout(ctx, s.pipeline, service.RolloutRequest{Selector: &rollout.Selector{Tags: map[string]string{"env": "staging"}},
		Waves: []rollout.Size{{Count: 1}, {Percent: 100}}, Request: service.Request{Reason: "Debug logs in staging", Operations: set("LOG_LEVEL=debug"), Gate: noSoak}})
	if err == nil {
		s.service.WaitForRollout(ctx, s.pipeline, r, time.Minute)
	}
	return err
}
