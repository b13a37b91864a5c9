package provider

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/secret"
	"github.com/amend/amend/internal/terraform"
	"github.com/amend/amend/internal/workload"
)

const (
	writeTimeout = 45 * time.Minute // the default gate, a probe's soak and a rollback fit
	readTimeout  = 5 * time.Minute
)

// A settingResource is amend_env, amend_probe or amend_secret.
type settingResource struct {
	server
	kind     workload.Kind
	schema   func() schema.Schema
	newModel func() model
}

func (r *settingResource) Metadata(_ context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_" + string(r.kind)
}

func (r *settingResource) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = r.schema()
	resp.Schema.Blocks = map[string]schema.Block{"timeouts": timeouts.BlockAll(ctx)}
}

func (r *settingResource) Configure(_ context.Context, req resource.ConfigureRequest, _ *resource.ConfigureResponse) {
	r.server, _ = req.ProviderData.(server)
}

func (r *settingResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	r.replaceIfMoved(ctx, req, resp)
}

// replaceIfMoved replaces a resource only if its target is another one, rather than spelled another way.
func (s server) replaceIfMoved(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	if req.State.Raw.IsNull() || req.Plan.Raw.IsNull() {
		return
	}
	var was, ref, now types.String
	resp.Diagnostics.Append(req.State.GetAttribute(ctx, path.Root("target"), &was)...)
	resp.Diagnostics.Append(req.State.GetAttribute(ctx, path.Root("target_ref"), &ref)...)
	resp.Diagnostics.Append(req.Plan.GetAttribute(ctx, path.Root("target"), &now)...)
	if now.Equal(was) {
		return
	}
	if !now.IsUnknown() {
		live, err := s.read(ctx, now.ValueString())
		if err != nil && !hasCode(err, "target_not_found") { // it may be about to be made
			resp.Diagnostics.AddAttributeError(path.Root("target"), "The target cannot be read", err.Error())
		} else if err == nil && strings.EqualFold(live.Target.Ref, ref.ValueString()) {
			return
		}
	}
	resp.RequiresReplace.Append(path.Root("target"))
}

// planned returns the attributes to apply, with the write-only value that only the configuration has.
func (r *settingResource) planned(ctx context.Context, plan tfsdk.Plan, config tfsdk.Config, diags *diag.Diagnostics) model {
	m := r.newModel()
	diags.Append(plan.Get(ctx, m)...)
	switch m := m.(type) {
	case *envModel:
		diags.Append(config.GetAttribute(ctx, path.Root("value_wo"), &m.WriteOnly)...)
	case *secretModel:
		diags.Append(config.GetAttribute(ctx, path.Root("value_wo"), &m.WriteOnly)...)
	}
	return m
}

func within(ctx context.Context, timeout func(context.Context, time.Duration) (time.Duration, diag.Diagnostics), fallback time.Duration) (context.Context, context.CancelFunc) {
	limit, _ := timeout(ctx, fallback) // the schema has checked it
	return context.WithTimeout(ctx, limit)
}

// place fills in where the setting is, and returns its key.
func (r *settingResource) place(m model, live terraform.Live) (workload.Key, error) {
	s := m.shared()
	// Trying to remove it finds the container as a change would.
	result, refusal := workload.Apply(live.Workload, []workload.Operation{{Key: workload.Key{Container: s.Container.ValueString(), Kind: r.kind, Name: m.name().ValueString()}}})
	if refusal != nil {
		return workload.Key{}, refusal
	}
	key := result.Steps[0].Key
	if s.TargetRef.ValueString() == "" {
		s.TargetRef, s.Container = types.StringValue(live.Target.Ref), types.StringValue(key.Container)
		s.ID = types.StringValue(strings.Join([]string{live.Target.Ref, key.Container, key.Name}, terraform.ImportSeparator))
	}
	return key, nil
}

func (r *settingResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	m := r.planned(ctx, req.Plan, req.Config, &resp.Diagnostics)
	if resp.Diagnostics.HasError() {
		return
	}
	ctx, cancel := within(ctx, m.shared().Timeouts.Create, writeTimeout)
	defer cancel()
	change, err := r.create(ctx, m)
	if report(&resp.Diagnostics, m, change, err); change != nil && change.Applied { // after an error, Terraform taints it
		resp.Diagnostics.Append(resp.Private.SetKey(ctx, claimKey, claimOf(change.ID))...)
		resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
	}
}

// create adds the setting, or adopts one that is already as wanted.
func (r *settingResource) create(ctx context.Context, m model) (*client.Change, error) {
	s := m.shared()
	live, err := r.read(ctx, s.Target.ValueString())
	if err != nil {
		return nil, err
	}
	key, err := r.place(m, live)
	if err != nil {
		return nil, err
	}
	defer takeTurn(s.ID.ValueString())()
	if live, err = r.read(ctx, live.Target.Ref); err != nil { // it may have been destroyed meanwhile
		return nil, err
	}
	taken := func(how string) error {
		return fmt.Errorf("%s already exists in %s %s. To take it over, import it with the id %q", key, live.Name, how, s.ID.ValueString())
	}
	op, same := m.operation()
	if op.Expect = (&client.Expect{Absent: true}); live.Get(key) != nil && r.kind == workload.KindSecret {
		return nil, taken("and Amend compares no secret")
	} else if live.Get(key) != nil {
		op.Expect = &same
		_, err := client.Retry[client.Plan](ctx, func() (*http.Response, error) { return r.amend.PlanChange(ctx, nil, s.request(op)) })
		if hasCode(err, workload.CodeExpectFailed) {
			return nil, taken("with another value")
		} else if problem, ok := errors.AsType[*client.Problem](err); ok && problem.Code == "forbidden" && strings.Contains(problem.Detail, "reveal") {
			return nil, taken("and cannot be compared without the right to reveal it")
		}
	}
	req := s.request(op)
	req.Labels[claimLabel] = claimValue
	change, err := r.apply(ctx, req)
	if change != nil && change.State == client.StateConflict {
		err = fmt.Errorf("someone else changed %s in %s at the same moment; plan again", key, live.Name)
	}
	return change, err
}

// report turns a change's end into diagnostics, and notes the fingerprint of what it set.
func report(diags *diag.Diagnostics, m model, change *client.Change, err error) {
	if diagnose(diags, m.name().String(), change, err); change != nil {
		m.shared().Fingerprint = orNull(&change.Operations[0].Fingerprint)
	}
}

func (r *settingResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	m := r.newModel()
	if resp.Diagnostics.Append(req.State.Get(ctx, m)...); resp.Diagnostics.HasError() || r.amend == nil {
		return
	}
	s := m.shared()
	ctx, cancel := within(ctx, s.Timeouts.Read, readTimeout)
	defer cancel()
	live, err := r.read(ctx, s.TargetRef.ValueString())
	if err != nil && !hasCode(err, "target_not_found") {
		resp.Diagnostics.AddError("The target cannot be read", err.Error())
		return
	}
	key := workload.Key{Container: s.Container.ValueString(), Kind: r.kind, Name: m.name().ValueString()}
	fingerprint, masked := live.Masked[live.Spelled(key)]
	switch current := live.Get(key); {
	case current == nil:
		resp.State.RemoveResource(ctx)
		return
	case !masked:
		m.show(current)
	case fingerprint != s.Fingerprint.ValueString():
		m.obscure(current)
	}
	s.Fingerprint = orNull(&fingerprint)
	resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
}

func (r *settingResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	m, prior := r.planned(ctx, req.Plan, req.Config, &resp.Diagnostics), r.newModel()
	if resp.Diagnostics.Append(req.State.Get(ctx, prior)...); resp.Diagnostics.HasError() {
		return
	}
	if m.shared().Fingerprint = prior.shared().Fingerprint; differs(m, prior) {
		ctx, cancel := within(ctx, m.shared().Timeouts.Update, writeTimeout)
		defer cancel()
		op, _ := m.operation()
		change, err := r.apply(ctx, m.shared().request(op))
		if report(&resp.Diagnostics, m, change, err); err != nil {
			return // the old state stays, and the next refresh shows whatever is in place
		}
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
}

// differs is false when only the way of making changes has been edited, such as a timeout.
func differs(a, b model) bool {
	if a, isEnv := a.(*envModel); isEnv {
		b := b.(*envModel)
		return !a.Value.Equal(b.Value) || !a.Version.Equal(b.Version) || !a.SecretRef.Equal(b.SecretRef)
	}
	if a, isSecret := a.(*secretModel); isSecret {
		b := b.(*secretModel)
		return !a.Version.Equal(b.Version) || !a.KeyVaultURL.Equal(b.KeyVaultURL) || !a.Identity.Equal(b.Identity)
	}
	return !reflect.DeepEqual(a.(*probeModel).probeSpec, b.(*probeModel).probeSpec)
}

func (r *settingResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	m := r.newModel()
	if resp.Diagnostics.Append(req.State.Get(ctx, m)...); resp.Diagnostics.HasError() {
		return
	}
	s := m.shared()
	ctx, cancel := within(ctx, s.Timeouts.Delete, writeTimeout)
	defer cancel()
	defer takeTurn(s.ID.ValueString())()
	live, err := r.read(ctx, s.TargetRef.ValueString())
	key := workload.Key{Container: s.Container.ValueString(), Kind: r.kind, Name: m.name().ValueString()}
	if hasCode(err, "target_not_found") || err == nil && live.Get(key) == nil {
		return
	}
	op := client.Operation{Op: client.Op(r.kind + ".remove"), Name: key.Name}
	if r.kind == workload.KindProbe {
		op = client.Operation{Op: client.OpProbeRemove, Probe: client.ProbeName(key.Name)}
	}
	var change *client.Change
	var newest []byte
	if err == nil {
		newest, err = r.newestClaim(ctx, m.shared().placement, m.name().ValueString())
	}
	if own, _ := req.Private.GetKey(ctx, claimKey); own != nil && bytes.Compare(newest, own) > 0 {
		resp.Diagnostics.AddWarning("Amend left "+key.Name+" in place", "A newer resource has taken it over.")
		return
	}
	if err == nil {
		change, err = r.apply(ctx, s.request(op))
	}
	report(&resp.Diagnostics, m, change, err)
}

func (r *settingResource) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	parts := strings.SplitN(req.ID, terraform.ImportSeparator, 3)
	if len(parts) < 2 {
		resp.Diagnostics.AddError("The import id is not valid", "Give TARGET|NAME, or TARGET|CONTAINER|NAME. A probe's name is its type.")
		return
	}
	m := r.newModel()
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("target"), parts[0])...)
	resp.Diagnostics.Append(resp.State.Get(ctx, m)...)
	if *m.name() = types.StringValue(parts[len(parts)-1]); len(parts) == 3 {
		m.shared().Container = types.StringValue(parts[1])
	}
	if err := r.adopt(ctx, m); err != nil {
		resp.Diagnostics.AddError("There is nothing to import", err.Error())
		return
	}
	claim, err := r.newestClaim(ctx, m.shared().placement, m.name().ValueString())
	if err != nil {
		resp.Diagnostics.AddError("The target's history cannot be read", err.Error())
		return
	}
	resp.Diagnostics.Append(resp.Private.SetKey(ctx, claimKey, claim)...)
	resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
}

// adopt fills in what Read cannot for an import.
func (r *settingResource) adopt(ctx context.Context, m model) error {
	live, err := r.read(ctx, m.shared().Target.ValueString())
	if err != nil {
		return err
	}
	key, err := r.place(m, live)
	if err != nil {
		return err
	} else if live.Get(key) == nil {
		return fmt.Errorf("%s is not in %s", key, live.Name)
	}
	fingerprint, masked := live.Masked[key]
	if !masked {
		return nil
	}
	if env, isEnv := m.(*envModel); isEnv { // it is taken to be the first version of a write-only value
		env.Version, env.Fingerprint = types.Int64Value(1), types.StringValue(fingerprint)
		return nil
	}
	// Of a probe, a plan hides only the headers' values. If more is masked, or the caller may not reveal it, the first apply sends it again.
	if h := live.Get(key).Probe.HTTPGet; h == nil || h.Path != nil && *h.Path == secret.Redacted {
		return nil
	}
	revealed, err := client.Decode[client.Value](r.amend.RevealValue(ctx, live.Target.ID,
		client.RevealRequest{Container: key.Container, Kind: new(client.KindProbe), Name: key.Name, Reason: "terraform import"}))
	if err == nil {
		m.show(&workload.Setting{Probe: terraform.ProbeOf(revealed.Spec)})
		m.shared().Fingerprint = types.StringValue(fingerprint)
	}
	return nil
}
