package provider

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework-validators/mapvalidator"
	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/terraform"
	"github.com/amend/amend/internal/workload"
)

// An envsResource is amend_envs, which owns some of a container's variables and edits them in one change.
type envsResource struct{ server }

type envsModel struct {
	placement
	Values     types.Map   `tfsdk:"values"`
	SecretRefs types.Map   `tfsdk:"secret_refs"`
	WriteOnly  types.Map   `tfsdk:"values_wo"`
	Version    types.Int64 `tfsdk:"values_wo_version"`
	// Hidden has the names of WriteOnly, which the state cannot.
	Hidden types.Set `tfsdk:"values_wo_names"`
}

// owned is the resource's private state, by the name of each variable that is its own.
type owned map[string]ownership

type ownership struct {
	// Fingerprint is that of a masked value as it was set, and Claim the change that took the variable on.
	Fingerprint string          `json:"fingerprint"`
	Claim       json.RawMessage `json:"claim"`
}

const ownedKey = "owned"

// privateState is the framework's, whose type is internal.
type privateState interface {
	GetKey(context.Context, string) ([]byte, diag.Diagnostics)
	SetKey(context.Context, string, []byte) diag.Diagnostics
}

func loadOwned(ctx context.Context, private privateState) owned {
	own := owned{}
	if data, _ := private.GetKey(ctx, ownedKey); data != nil {
		_ = json.Unmarshal(data, &own) // save wrote it
	}
	return own
}

func (o owned) save(ctx context.Context, private privateState) diag.Diagnostics {
	data, _ := json.Marshal(o) // it holds only text
	return private.SetKey(ctx, ownedKey, data)
}

func (r *envsResource) Metadata(_ context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_envs"
}

func (r *envsResource) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	text, noNulls := types.StringType, mapvalidator.NoNullValues()
	attributes := withShared(map[string]schema.Attribute{
		"values":      schema.MapAttribute{Optional: true, ElementType: text, Validators: []validator.Map{noNulls}, Description: "Literals by name, which are kept in the state."},
		"secret_refs": schema.MapAttribute{Optional: true, ElementType: text, Validators: []validator.Map{noNulls}, Description: "The app's secrets, by the variable's name. On Kubernetes, SECRET/KEY."},
		"values_wo": schema.MapAttribute{Optional: true, ElementType: text, Sensitive: true, WriteOnly: true, Description: "Literals that are kept out of the plan and the state, and that Amend masks.",
			Validators: []validator.Map{noNulls, mapvalidator.AlsoRequires(path.MatchRoot("values_wo_version"))}},
		"values_wo_version": schema.Int64Attribute{Optional: true, Description: "Change this to send values_wo again."},
		"values_wo_names":   schema.SetAttribute{Computed: true, ElementType: text, Description: "The names in values_wo."},
	})
	delete(attributes, "fingerprint")
	resp.Schema = schema.Schema{Description: "Some of a container's variables, which change together: one change, one restart and one approval.",
		Attributes: attributes, Blocks: map[string]schema.Block{"timeouts": timeouts.BlockAll(ctx)}}
}

func (r *envsResource) Configure(_ context.Context, req resource.ConfigureRequest, _ *resource.ConfigureResponse) {
	r.server, _ = req.ProviderData.(server)
}

func namesOf(names []string) types.Set {
	elements := []attr.Value{}
	for _, name := range names {
		elements = append(elements, types.StringValue(name))
	}
	return types.SetValueMust(types.StringType, elements)
}

func (r *envsResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	var config envsModel
	if r.replaceIfMoved(ctx, req, resp); req.Plan.Raw.IsNull() {
		return
	}
	resp.Diagnostics.Append(req.Config.Get(ctx, &config)...)
	hidden := types.SetUnknown(types.StringType)
	if !config.WriteOnly.IsUnknown() {
		hidden = namesOf(slices.Collect(maps.Keys(config.WriteOnly.Elements())))
	}
	resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, path.Root("values_wo_names"), hidden)...)
	seen := map[string]bool{}
	for _, m := range []types.Map{config.Values, config.SecretRefs, config.WriteOnly} {
		for name := range m.Elements() {
			if seen[name] {
				resp.Diagnostics.AddError("A variable is given twice", fmt.Sprintf("%q is in more than one of values, secret_refs and values_wo.", name))
			}
			seen[name] = true
		}
	}
}

// variables returns each as an amend_env would have it.
func (m *envsModel) variables() map[string]*envModel {
	all := map[string]*envModel{}
	for name, v := range m.Values.Elements() {
		all[name] = &envModel{Value: v.(types.String)}
	}
	for name, v := range m.SecretRefs.Elements() {
		all[name] = &envModel{SecretRef: v.(types.String)}
	}
	for _, name := range m.Hidden.Elements() {
		all[name.(types.String).ValueString()] = &envModel{Version: types.Int64Value(m.Version.ValueInt64())}
	}
	for name, v := range m.WriteOnly.Elements() {
		all[name] = &envModel{WriteOnly: v.(types.String), Version: types.Int64Value(m.Version.ValueInt64())}
	}
	for name, v := range all {
		v.Name = types.StringValue(name)
	}
	return all
}

func (m *envsModel) key(name string) workload.Key {
	return workload.Key{Container: m.Container.ValueString(), Kind: workload.KindEnv, Name: name}
}

func (m *envsModel) idOf(name string) string {
	return strings.Join([]string{m.TargetRef.ValueString(), m.Container.ValueString(), name}, terraform.ImportSeparator)
}

// place fills in where the variables are.
func (r *envsResource) place(ctx context.Context, m *envsModel) error {
	live, err := r.read(ctx, m.Target.ValueString())
	if err != nil {
		return err
	}
	result, refusal := workload.Apply(live.Workload, []workload.Operation{{Key: m.key("")}}) // it finds the container as a change would
	if refusal != nil {
		return refusal
	}
	m.TargetRef, m.Container = types.StringValue(live.Target.Ref), types.StringValue(result.Steps[0].Key.Container)
	m.ID = types.StringValue(m.idOf(""))
	return nil
}

// operations returns those that turn the variables that were into those that are wanted, and whether they take any on.
func (r *envsResource) operations(ctx context.Context, m *envsModel, was map[string]*envModel, own owned) (ops []client.Operation, claims bool, _ error) {
	live, err := r.read(ctx, m.TargetRef.ValueString())
	if err != nil {
		return nil, false, err
	}
	wanted, taken := m.variables(), []string(nil)
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		op, same := wanted[name].operation()
		_, masked := live.Masked[live.Spelled(m.key(name))]
		if _, isOwn := own[name]; !isOwn {
			current := live.Get(m.key(name))
			if claims, op.Expect = true, &same; current == nil {
				op.Expect = &client.Expect{Absent: true}
			} else if !masked && !workload.Equivalent(current, &workload.Setting{Name: name, Value: op.Value, SecretRef: op.SecretRef, ValueFrom: workload.FromAPI[workload.Source](op.ValueFrom)}) {
				taken = append(taken, name)
			}
		} else if was[name] != nil && !differs(wanted[name], was[name]) {
			continue
		}
		ops = append(ops, op)
	}
	if taken != nil {
		return nil, false, fmt.Errorf("%s has other values for %s. To take them over, import the resource with the id %q; or set them with amend env set first",
			live.Name, workload.List(taken), m.idOf(strings.Join(taken, ",")))
	}
	for _, name := range slices.Sorted(maps.Keys(own)) {
		if wanted[name] != nil || live.Get(m.key(name)) == nil {
			continue
		} else if newest, err := r.newestClaim(ctx, m.placement, name); err != nil {
			return nil, false, err
		} else if string(newest) <= string(own[name].Claim) { // otherwise a newer resource has taken it over
			ops = append(ops, client.Operation{Op: client.OpEnvRemove, Name: name})
		}
	}
	return ops, claims, nil
}

// converge makes one change of all that differs. It returns what the resource then owns, or nil if it has failed.
func (r *envsResource) converge(ctx context.Context, m *envsModel, was map[string]*envModel, own owned, diags *diag.Diagnostics) owned {
	wanted := m.variables()
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(own)), maps.Keys(wanted))))) {
		defer takeTurn(m.idOf(name))()
	}
	ops, claims, err := r.operations(ctx, m, was, own)
	change := &client.Change{}
	if err == nil && ops != nil {
		req := m.request(ops...)
		if claims {
			req.Labels[claimLabel] = claimValue
		}
		change, err = r.apply(ctx, req)
	}
	if hasCode(err, "target_not_found") && len(wanted) == 0 {
		return owned{}
	} else if diagnose(diags, "the variables of "+m.Target.ValueString(), change, err); err != nil {
		return nil
	}
	for _, op := range change.Operations {
		now := ownership{Fingerprint: op.Fingerprint, Claim: own[op.Name].Claim}
		if claims {
			now.Claim = claimOf(change.ID)
		}
		own[op.Name] = now
	}
	maps.DeleteFunc(own, func(name string, _ ownership) bool { return wanted[name] == nil })
	m.Hidden, m.WriteOnly = namesOf(slices.Collect(maps.Keys(m.WriteOnly.Elements()))), types.MapNull(types.StringType)
	return own
}

// Create leaves nothing in the state if it fails. Terraform would taint the resource, and next remove variables that it had only adopted.
func (r *envsResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var m envsModel
	resp.Diagnostics.Append(req.Plan.Get(ctx, &m)...)
	if resp.Diagnostics.Append(req.Config.GetAttribute(ctx, path.Root("values_wo"), &m.WriteOnly)...); resp.Diagnostics.HasError() {
		return
	}
	ctx, cancel := within(ctx, m.Timeouts.Create, writeTimeout)
	defer cancel()
	if err := r.place(ctx, &m); err != nil {
		resp.Diagnostics.AddError("The target cannot be read", err.Error())
	} else if own := r.converge(ctx, &m, nil, owned{}, &resp.Diagnostics); own != nil {
		resp.Diagnostics.Append(slices.Concat(own.save(ctx, resp.Private), resp.State.Set(ctx, m))...)
	}
}

func (r *envsResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var m, prior envsModel
	resp.Diagnostics.Append(slices.Concat(req.Plan.Get(ctx, &m), req.State.Get(ctx, &prior))...)
	if resp.Diagnostics.Append(req.Config.GetAttribute(ctx, path.Root("values_wo"), &m.WriteOnly)...); resp.Diagnostics.HasError() {
		return
	}
	ctx, cancel := within(ctx, m.Timeouts.Update, writeTimeout)
	defer cancel()
	if own := r.converge(ctx, &m, prior.variables(), loadOwned(ctx, req.Private), &resp.Diagnostics); own != nil {
		resp.Diagnostics.Append(slices.Concat(own.save(ctx, resp.Private), resp.State.Set(ctx, m))...)
	}
}

func (r *envsResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var prior envsModel
	if resp.Diagnostics.Append(req.State.Get(ctx, &prior)...); resp.Diagnostics.HasError() {
		return
	}
	ctx, cancel := within(ctx, prior.Timeouts.Delete, writeTimeout)
	defer cancel()
	r.converge(ctx, &envsModel{placement: prior.placement}, nil, loadOwned(ctx, req.Private), &resp.Diagnostics)
}

// Read shows each variable that the resource owns as it is live. One that is gone, or is masked and has changed, is left out, so that the plan sets it again.
func (r *envsResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var m envsModel
	if resp.Diagnostics.Append(req.State.Get(ctx, &m)...); resp.Diagnostics.HasError() || r.amend == nil {
		return
	}
	ctx, cancel := within(ctx, m.Timeouts.Read, readTimeout)
	defer cancel()
	live, err := r.read(ctx, m.TargetRef.ValueString())
	if hasCode(err, "target_not_found") {
		resp.State.RemoveResource(ctx)
		return
	} else if err != nil {
		resp.Diagnostics.AddError("The target cannot be read", err.Error())
		return
	}
	was, values, refs, hidden := m.variables(), map[string]attr.Value{}, map[string]attr.Value{}, []string(nil)
	for name, own := range loadOwned(ctx, req.Private) {
		v, current := cmp.Or(was[name], &envModel{}), live.Get(m.key(name))
		if fingerprint, masked := live.Masked[live.Spelled(m.key(name))]; current == nil || masked && fingerprint != own.Fingerprint {
			continue
		} else if !masked {
			v.show(current)
		}
		if !v.Value.IsNull() {
			values[name] = v.Value
		} else if !v.SecretRef.IsNull() {
			refs[name] = v.SecretRef
		} else if !v.Version.IsNull() {
			hidden = append(hidden, name)
		}
	}
	m.Values, m.SecretRefs, m.Hidden = refreshed(m.Values, values), refreshed(m.SecretRefs, refs), namesOf(hidden)
	resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
}

// refreshed keeps an attribute that was not given null, rather than empty.
func refreshed(was types.Map, now map[string]attr.Value) types.Map {
	if was.IsNull() && len(now) == 0 {
		return was
	}
	return types.MapValueMust(types.StringType, now)
}

func (r *envsResource) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	parts, m, own := strings.SplitN(req.ID, terraform.ImportSeparator, 3), envsModel{}, owned{}
	if len(parts) < 2 {
		resp.Diagnostics.AddError("The import id is not valid", "Give TARGET|NAME,NAME or TARGET|CONTAINER|NAME,NAME.")
		return
	}
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("target"), parts[0])...)
	if resp.Diagnostics.Append(resp.State.Get(ctx, &m)...); len(parts) == 3 {
		m.Container = types.StringValue(parts[1])
	}
	err := r.place(ctx, &m)
	for name := range strings.FieldsFuncSeq(parts[len(parts)-1], func(r rune) bool { return r == ',' }) {
		if err == nil {
			var claim []byte
			claim, err = r.newestClaim(ctx, m.placement, name)
			own[name] = ownership{Claim: claim}
		}
	}
	if err != nil {
		resp.Diagnostics.AddError("There is nothing to import", err.Error())
		return
	}
	resp.Diagnostics.Append(slices.Concat(own.save(ctx, resp.Private), resp.State.Set(ctx, m))...)
}
