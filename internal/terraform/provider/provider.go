// Package provider is Amend's Terraform provider. It reaches the server only through the public client.
package provider

import (
	"cmp"
	"context"
	"os"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/amend/amend/internal/cli/signin"
	"github.com/amend/amend/internal/version"
	"github.com/amend/amend/internal/workload"
)

type amendProvider struct{}

// New returns the provider.
func New() provider.Provider { return amendProvider{} }

func (amendProvider) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName, resp.Version = "amend", version.String()
}

func (amendProvider) Schema(_ context.Context, _ provider.SchemaRequest, resp *provider.SchemaResponse) {
	resp.Schema = schema.Schema{Attributes: map[string]schema.Attribute{
		"url":          schema.StringAttribute{Optional: true, Description: "The server. The default is AMEND_URL."},
		"token":        schema.StringAttribute{Optional: true, Sensitive: true, Description: "The default is AMEND_TOKEN, or a token found as the amend command finds one."},
		"audience":     schema.StringAttribute{Optional: true, Description: "What to address a GitHub or Azure token to. The default is AMEND_AUDIENCE."},
		"on_behalf_of": schema.StringAttribute{Optional: true, Description: "Whom the run acts for, for the history."},
	}}
}

func (amendProvider) Configure(ctx context.Context, req provider.ConfigureRequest, resp *provider.ConfigureResponse) {
	var config struct {
		URL        types.String `tfsdk:"url"`
		Token      types.String `tfsdk:"token"`
		Audience   types.String `tfsdk:"audience"`
		OnBehalfOf types.String `tfsdk:"on_behalf_of"`
	}
	// Until its settings are known the provider has no client, rather than one for the wrong server.
	if resp.Diagnostics.Append(req.Config.Get(ctx, &config)...); resp.Diagnostics.HasError() || !req.Config.Raw.IsFullyKnown() {
		return
	}
	amend, err := signin.Connect(signin.Options{
		URL:        cmp.Or(config.URL.ValueString(), os.Getenv("AMEND_URL"), "http://127.0.0.1:8080"),
		Token:      cmp.Or(config.Token.ValueString(), os.Getenv("AMEND_TOKEN")),
		Audience:   cmp.Or(config.Audience.ValueString(), os.Getenv("AMEND_AUDIENCE")),
		OnBehalfOf: config.OnBehalfOf.ValueString(),
	})
	if err != nil {
		resp.Diagnostics.AddError("Amend's address is not valid", err.Error())
		return
	}
	resp.ResourceData, resp.DataSourceData = server{amend}, server{amend}
}

func (amendProvider) Resources(context.Context) []func() resource.Resource {
	return []func() resource.Resource{
		func() resource.Resource { return new(envsResource) },
		func() resource.Resource {
			return &settingResource{kind: workload.KindEnv, schema: envSchema, newModel: func() model { return new(envModel) }}
		},
		func() resource.Resource {
			return &settingResource{kind: workload.KindProbe, schema: probeSchema, newModel: func() model { return new(probeModel) }}
		},
		func() resource.Resource {
			return &settingResource{kind: workload.KindSecret, schema: secretSchema, newModel: func() model { return new(secretModel) }}
		},
	}
}

func (amendProvider) DataSources(context.Context) []func() datasource.DataSource {
	return []func() datasource.DataSource{func() datasource.DataSource { return new(targetSource) }}
}
