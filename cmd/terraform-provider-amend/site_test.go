package main

import (
	"fmt"
	"strings"

	. "github.com/amend/amend/internal/server/servertest"
)

func webApp(inside string) string {
	return fmt.Sprintf(`
resource "azurerm_linux_web_app" "this" {
  name                = "shop"
  resource_group_name = "shop"
  location            = "westeurope"
  service_plan_id     = "%s/providers/Microsoft.Web/serverFarms/shop"
  %s
}
`, Group, inside)
}

// The simulator lacks the dozen routes by which azurerm reads a site, so the state is given and is not refreshed.
func testSiteUnderAzureRM(s scene) {
	id := s.Site("shop", "", "A=1", "API_KEY=s3cr3t-value")
	s.Apply(id, "B="+awkward, "MYSQLCONNSTR_db=Server=db;Database=shop", `{"op":"probe.set","probe":"readiness","spec":{"httpGet":{"path":"/healthz"}}}`)
	s.Write("terraform.tfstate", fmt.Sprintf(`{"version":4,"terraform_version":"1.15.0","serial":1,"lineage":"x","resources":[{"mode":"managed","type":"azurerm_linux_web_app","name":"this",
		"provider":"provider[\"registry.terraform.io/hashicorp/azurerm\"]","instances":[{"schema_version":1,"attributes":{"id":%q,"name":"shop","resource_group_name":"shop",
		"location":"westeurope","service_plan_id":"%s/providers/Microsoft.Web/serverFarms/shop","app_settings":{"A":"1","B":"old"},
		"connection_string":[{"name":"db","type":"MySql","value":"old"}],"site_config":[{"health_check_path":"/healthz"}]}}]}]}`, id, Group))
	check := func(code int, parts ...string) {
		s.T.Helper()
		s.Run("plan -refresh=false -out=saved", 0)
		s.amend("tf check", s.Run("show -json saved", 0), code, parts...)
	}
	s.Write("app.tf", webApp("app_settings = { A = \"1\" }\nsite_config {}"))
	check(4, `would remove variable "B"`, `ignore_changes = [app_settings["B"]]`, "ignore_changes = [connection_string]", "ignore_changes = [site_config[0].health_check_path]")
	s.amend("tf targets", s.Run("show -json", 0), 0, "azurerm_linux_web_app.this "+id, "Recorded 1")
	s.Apply(id, "C=1").Warns("terraform_owns")

	exported := s.amend("tf export shop --as azurerm", "", 0, "var.shop_api_key")
	variables, inside, _ := strings.Cut(exported, "app_settings")
	s.Workspace.Env = append(s.Workspace.Env, "TF_VAR_shop_api_key=s3cr3t-value")
	s.Write("app.tf", variables+webApp("app_settings"+inside))
	check(0, "checked: 1. To mend: 0. Unknown: 0")
}

func testSiteResources(s scene) {
	id := s.Site("shop", "", "Level=info")
	target := fmt.Sprintf("%q", id)
	s.Write("env.tf", variable("level", target, "LEVEL", `value = "info"`)+variable("db", target, "SQLCONNSTR_db", `value = "Server=db;Password=hunter2"`)+
		"resource \"amend_probe\" \"ready\" {\ntarget = "+target+"\ntype = \"readiness\"\nhttp_get = { path = \"/healthz\" }\n}\n")
	s.Run(apply, 0)
	s.Run(planChanges, 0)
	s.WantEnv(id, "Level=info SQLServer:db=Server=db;Password=hunter2")

	s.Write("terraform.tfstate", "")
	s.Workspace.Env = append(s.Workspace.Env, "TF_VAR_shop_sqlconnstr_db=Server=db;Password=hunter2")
	s.Write("env.tf", s.amend("tf export "+id, "", 0))
	s.Run(apply, 0, "3 imported, 0 added, 0 changed")
	s.Run("destroy -auto-approve", 0)
	if left := s.Azure.Containers(id)[0]; left.Env != nil || left.Probes != nil {
		s.T.Errorf("it is left with %+v", left)
	}
}
