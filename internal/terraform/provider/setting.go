package provider

import (
	"maps"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/workload"
)

// A model is the attributes of an amend_env, an amend_probe or an amend_secret.
type model interface {
	shared() *setting
	// name is the variable's, or the probe's type.
	name() *types.String
	// operation sets what the attributes say, and expectation expects the same.
	operation() (op client.Operation, expectation client.Expect)
	// show makes the attributes say what is live.
	show(live *workload.Setting)
	// obscure makes them differ from any configuration, for a masked setting that has changed.
	obscure(redacted *workload.Setting)
}

// A setting has the attributes that the resources for one setting share.
type setting struct {
	placement
	Fingerprint types.String `tfsdk:"fingerprint"`
}

// A placement says where a resource's changes go, and how they are made.
type placement struct {
	ID         types.String `tfsdk:"id"`
	Target     types.String `tfsdk:"target"`
	TargetRef  types.String `tfsdk:"target_ref"`
	Container  types.String `tfsdk:"container"`
	Reason     types.String `tfsdk:"reason"`
	BlockOwner types.Bool   `tfsdk:"acknowledge_blocks_owner"`
	HealthGate *struct {
		Enabled        types.Bool  `tfsdk:"enabled"`
		TimeoutSeconds types.Int64 `tfsdk:"timeout_seconds"`
		SoakSeconds    types.Int64 `tfsdk:"soak_seconds"`
		Rollback       types.Bool  `tfsdk:"rollback"`
	} `tfsdk:"health_gate"`
	Timeouts timeouts.Value `tfsdk:"timeouts"`
}

func (s *setting) shared() *setting { return s }

func (s *placement) request(ops ...client.Operation) client.ChangeRequest {
	for i := range ops {
		ops[i].Container = s.Container.ValueString()
	}
	req := client.ChangeRequest{Target: s.TargetRef.ValueString(), Reason: s.Reason.ValueString(), Operations: ops,
		Labels: client.Labels{"source": "terraform"}}
	if s.BlockOwner.ValueBool() {
		req.Acknowledge = client.Acknowledge{"blocks_owner"}
	}
	seconds := func(n types.Int64) *int {
		if n.IsNull() {
			return nil
		}
		return new(int(n.ValueInt64()))
	}
	if g := s.HealthGate; g != nil {
		req.HealthGate = client.HealthGate{Enabled: g.Enabled.ValueBoolPointer(), Rollback: g.Rollback.ValueBoolPointer(),
			TimeoutSeconds: seconds(g.TimeoutSeconds), SoakSeconds: seconds(g.SoakSeconds)}
	}
	return req
}

var (
	notEmpty = []validator.String{stringvalidator.LengthAtLeast(1)}
	kept     = []planmodifier.String{stringplanmodifier.UseStateForUnknown()}
	replaces = []planmodifier.String{stringplanmodifier.RequiresReplace()}
)

// withShared adds a setting's attributes to a resource's own.
func withShared(own map[string]schema.Attribute) map[string]schema.Attribute {
	all := map[string]schema.Attribute{
		"id":         schema.StringAttribute{Computed: true, PlanModifiers: kept, Description: "The id to import it by."},
		"target":     schema.StringAttribute{Required: true, Validators: notEmpty, Description: "An ARM id, k8s://CLUSTER/NAMESPACE/KIND/NAME, or a short name."},
		"target_ref": schema.StringAttribute{Computed: true, PlanModifiers: kept, Description: "The target's full reference."},
		"container": schema.StringAttribute{Optional: true, Computed: true, Validators: notEmpty, Description: "Needed when there are several.",
			PlanModifiers: []planmodifier.String{stringplanmodifier.UseStateForUnknown(), stringplanmodifier.RequiresReplaceIfConfigured()}},
		"fingerprint":              schema.StringAttribute{Computed: true, Description: "For a masked setting, a keyed hash by which an outside edit is noticed."},
		"reason":                   schema.StringAttribute{Optional: true, Description: "Why, for the history."},
		"acknowledge_blocks_owner": schema.BoolAttribute{Optional: true, Description: "Let through an edit that makes its owner's next deploy fail."},
		"health_gate": schema.SingleNestedAttribute{Optional: true, Description: "Only resources with the same gate share a write.", Attributes: map[string]schema.Attribute{
			"enabled":         schema.BoolAttribute{Optional: true},
			"timeout_seconds": schema.Int64Attribute{Optional: true, Validators: []validator.Int64{int64validator.Between(1, 7200)}},
			"soak_seconds":    schema.Int64Attribute{Optional: true, Validators: []validator.Int64{int64validator.Between(0, 7200)}},
			"rollback":        schema.BoolAttribute{Optional: true},
		}},
	}
	maps.Copy(all, own)
	return all
}

// orNull returns null for text that is absent or empty.
func orNull(text *string) types.String {
	if text == nil || *text == "" {
		return types.StringNull()
	}
	return types.StringValue(*text)
}
