// Package access knows who is calling and what they may do. Everything is denied unless a grant allows it.
package access

import (
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
	"go.yaml.in/yaml/v3"
)

// Rules are one version of the access file.
type Rules struct {
	Tokens      []Token      `yaml:"tokens"`
	Issuers     []*Issuer    `yaml:"issuers"`
	Hooks       []Hook       `yaml:"hooks"`
	Grants      []Grant      `yaml:"grants"`
	Policies    []Policy     `yaml:"policies"`
	Checks      []Check      `yaml:"checks"`
	Subscribers []Subscriber `yaml:"subscribers"`
	// Warnings are what the file alone shows to have no effect.
	Warnings  []workload.Warning `yaml:"-"`
	platforms []remote.Description
}

// A Token is a named bearer token, known only by its hash.
type Token struct {
	Name   string `yaml:"name"`
	SHA256 string `yaml:"sha256"`
}

// The kinds of Hook.
const (
	GitHub      = "github"
	GitLab      = "gitlab"
	AzureDevOps = "azure-devops"
	Standard    = "standard"
)

// A Hook is a sender of inbound webhooks.
type Hook struct {
	Name   string `yaml:"name"`
	Kind   string `yaml:"kind"`
	Secret `yaml:",inline"`
	// Match lists fields of the event, by dotted path, and the text that each must have.
	Match map[string]string `yaml:"match"`
	// Change is the change to make when the sender's body is fixed.
	Change yaml.Node `yaml:"change"`
	// Organisations are the Azure DevOps addresses that may be called back.
	Organisations []string `yaml:"organisations"`
}

// A Secret is named in the file and read from the environment.
type Secret struct {
	SecretEnv string `yaml:"secretEnv"`
	Value     string `yaml:"-"`
}

// The kinds of subscriber that are sent messages for people, and the state by which they ask for outside edits.
const (
	Slack   = "slack"
	Teams   = "teams"
	Drifted = change.State("drifted")
)

// A Subscriber receives the log as outbound webhooks or, if it has a Kind, messages about some of it.
type Subscriber struct {
	Kind string `yaml:"kind"`
	// URLEnv names the variable that gives such a one its URL, which is a secret. States are what it hears of.
	URLEnv string         `yaml:"urlEnv"`
	States []change.State `yaml:"states"`
	Name   string         `yaml:"name"`
	URL    string         `yaml:"url"`
	Secret `yaml:",inline"`
	// Events and Targets narrow what it is sent. Empty means everything.
	Events  Patterns       `yaml:"events"`
	Targets TargetPatterns `yaml:"targets"`
}

// A Role includes those before it.
type Role string

// The roles, from least to most.
const (
	Viewer   Role = "viewer"
	Editor   Role = "editor"
	Approver Role = "approver"
	Admin    Role = "admin"
)

var roles = []Role{Viewer, Editor, Approver, Admin}

// A Right is not part of any role but admin.
type Right string

// The rights that a grant can add.
const (
	Reveal   Right = "reveal"
	Override Right = "override"
	Logs     Right = "logs"
	Secrets  Right = "secrets"
)

// What a grant can withhold from an editor.
const (
	withholdExec       = "exec"
	withholdReferences = "references"
	withholdExpansion  = "expansion"
)

// A Grant gives a role over some targets.
type Grant struct {
	Who struct {
		Token  string             `yaml:"token"`
		Hook   string             `yaml:"hook"`
		Issuer string             `yaml:"issuer"`
		Claims map[string]Pattern `yaml:"claims"`
	} `yaml:"who"`
	Role    Role           `yaml:"role"`
	Targets TargetPatterns `yaml:"targets"`
	// Kinds adds those that Targets alone does not cover, and spared has the patterns of the rest of them.
	Kinds  []string `yaml:"kinds"`
	spared TargetPatterns
	// Names, if given, narrows it to those variables, or secrets if it allows them, and to no probe.
	Names    Patterns `yaml:"names"`
	Allow    []Right  `yaml:"allow"`
	Withhold []string `yaml:"withhold"`
}

// A Policy binds every caller on some targets.
type Policy struct {
	Targets            TargetPatterns `yaml:"targets"`
	Approvals          int            `yaml:"approvals"`
	ApprovalTimeout    time.Duration  `yaml:"approvalTimeout"`
	Freezes            []Freeze       `yaml:"freezes"`
	RequireReason      bool           `yaml:"requireReason"`
	ProtectedNames     Patterns       `yaml:"protectedNames"`
	NeverPromote       Patterns       `yaml:"neverPromote"`
	SecretsByReference bool           `yaml:"secretsByReference"`
	// DeactivateReplaced switches off the revision that a change replaces, where the platform leaves it running.
	DeactivateReplaced bool `yaml:"deactivateReplaced"`
}
