package provider

import (
	"cmp"

	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/terraform"
	"github.com/amend/amend/internal/workload"
)

func envSchema() schema.Schema {
	return schema.Schema{Description: "One environment variable of a Container App or a Kubernetes workload.", Attributes: withShared(map[string]schema.Attribute{
		"name": schema.StringAttribute{Required: true, Validators: notEmpty, PlanModifiers: replaces},
		"value": schema.StringAttribute{Optional: true, Description: "A literal, which is kept in the state.",
			Validators: []validator.String{stringvalidator.ExactlyOneOf(path.MatchRoot("value_wo"), path.MatchRoot("secret_ref"))}},
		"value_wo": schema.StringAttribute{Optional: true, Sensitive: true, WriteOnly: true, Description: "A literal that is kept out of the plan and the state, and that Amend masks.",
			Validators: []validator.String{stringvalidator.AlsoRequires(path.MatchRoot("value_wo_version"))}},
		"value_wo_version": schema.Int64Attribute{Optional: true, Description: "Change this to send value_wo again.",
			Validators: []validator.Int64{int64validator.AlsoRequires(path.MatchRoot("value_wo"))}},
		"secret_ref": schema.StringAttribute{Optional: true, Validators: notEmpty, Description: "One of the app's secrets. On Kubernetes, SECRET/KEY."},
	})}
}

type envModel struct {
	setting
	Name      types.String `tfsdk:"name"`
	Value     types.String `tfsdk:"value"`
	WriteOnly types.String `tfsdk:"value_wo"`
	Version   types.Int64  `tfsdk:"value_wo_version"`
	SecretRef types.String `tfsdk:"secret_ref"`
}

func (m *envModel) name() *types.String { return &m.Name }

func (m *envModel) operation() (client.Operation, client.Expect) {
	op := client.Operation{Op: client.OpEnvSet, Name: m.Name.ValueString(), Sensitive: !m.WriteOnly.IsNull(),
		Value: cmp.Or(m.Value.ValueStringPointer(), m.WriteOnly.ValueStringPointer()), SecretRef: m.SecretRef.ValueString()}
	if secret, key, keyed := workload.CutKeyRef(op.SecretRef); keyed {
		op.SecretRef, op.ValueFrom = "", &client.ValueFrom{SecretKeyRef: &client.KeyRef{Name: secret, Key: key}}
	}
	return op, client.Expect{Value: op.Value, SecretRef: op.SecretRef, ValueFrom: op.ValueFrom}
}

func (m *envModel) show(live *workload.Setting) {
	m.Value, m.Version, m.SecretRef = types.StringPointerValue(live.Value), types.Int64Null(), orNull(new(terraform.SecretRef(live)))
}

func (m *envModel) obscure(*workload.Setting) {
	m.Value, m.Version, m.SecretRef = types.StringNull(), types.Int64Null(), types.StringNull()
}
