package provider

import (
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/workload"
)

func secretSchema() schema.Schema {
	return schema.Schema{Description: "One secret of a Container App or a job, or one key of a Kubernetes Secret.", Attributes: withShared(map[string]schema.Attribute{
		"name": schema.StringAttribute{Required: true, Validators: notEmpty, PlanModifiers: replaces},
		"value_wo": schema.StringAttribute{Optional: true, Sensitive: true, WriteOnly: true, Description: "The value, which is kept out of the plan and the state.",
			Validators: []validator.String{stringvalidator.ExactlyOneOf(path.MatchRoot("key_vault_url")), stringvalidator.AlsoRequires(path.MatchRoot("value_wo_version"))}},
		"value_wo_version": schema.Int64Attribute{Optional: true, Description: "Change this to send value_wo again.",
			Validators: []validator.Int64{int64validator.AlsoRequires(path.MatchRoot("value_wo"))}},
		"key_vault_url": schema.StringAttribute{Optional: true, Description: "The address of a secret in Key Vault.",
			Validators: []validator.String{stringvalidator.AlsoRequires(path.MatchRoot("identity"))}},
		"identity": schema.StringAttribute{Optional: true, Description: "What the app reads Key Vault as: system, or the id of an assigned identity.",
			Validators: []validator.String{stringvalidator.AlsoRequires(path.MatchRoot("key_vault_url"))}},
		"container":   schema.StringAttribute{Computed: true, PlanModifiers: kept, Description: "Always empty."},
		"fingerprint": schema.StringAttribute{Computed: true, Description: "Always null, since Amend compares no secret."},
	})}
}

type secretModel struct {
	setting
	Name        types.String `tfsdk:"name"`
	WriteOnly   types.String `tfsdk:"value_wo"`
	Version     types.Int64  `tfsdk:"value_wo_version"`
	KeyVaultURL types.String `tfsdk:"key_vault_url"`
	Identity    types.String `tfsdk:"identity"`
}

func (m *secretModel) name() *types.String { return &m.Name }

// operation has no expectation, since none can be had of a secret.
func (m *secretModel) operation() (client.Operation, client.Expect) {
	return client.Operation{Op: client.OpSecretSet, Name: m.Name.ValueString(), Value: m.WriteOnly.ValueStringPointer(),
		KeyVaultURL: m.KeyVaultURL.ValueString(), Identity: m.Identity.ValueString()}, client.Expect{}
}

// show can tell only a reference. A value is taken to be still the one that was sent.
func (m *secretModel) show(live *workload.Setting) {
	if s := live.Secret; !strings.EqualFold(s.KeyVaultURL+s.Identity, m.KeyVaultURL.ValueString()+m.Identity.ValueString()) {
		m.KeyVaultURL, m.Identity, m.Version = orNull(&s.KeyVaultURL), orNull(&s.Identity), types.Int64Null()
	}
}

func (m *secretModel) obscure(live *workload.Setting) { m.show(live) }
