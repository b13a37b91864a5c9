// Package settings declares the server's settings and checks them.
package settings

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/amend/amend/internal/local"
	"github.com/amend/amend/internal/remote"
)

// Settings are read by kong from flags and the environment.
type Settings struct {
	Sandbox     bool   `help:"Serve a simulated Azure with sample apps, on loopback, with the token \"sandbox\"."`
	Listen      string `env:"AMEND_LISTEN" default:"127.0.0.1:8080" help:"Address to serve on."`
	StartPaused bool   `env:"AMEND_START_PAUSED" help:"Pause all writing before anything is done, as after a database restore."`
	Config      string `env:"AMEND_CONFIG" placeholder:"FILE" help:"The access file: tokens, issuers, hooks, grants, policies, checks and subscribers."`
	PublicURL   string `name:"public-url" env:"AMEND_PUBLIC_URL" placeholder:"URL" help:"The address at which people reach the console, for the links in Slack and Teams."`
	RateLimit   int    `env:"AMEND_RATE_LIMIT" default:"200" help:"Requests a second for each caller. 0 turns the limit off."`

	DatabaseURL         string        `group:"Storage" env:"DATABASE_URL" placeholder:"URL" help:"Postgres to use. Without it the server runs one of its own."`
	DatabaseAuth        string        `group:"Storage" env:"AMEND_DATABASE_AUTH" default:"password" help:"password, or entra to sign in to Azure Database for PostgreSQL with Amend's Azure identity."`
	DataDir             string        `group:"Storage" env:"AMEND_DATA_DIR" placeholder:"DIR" help:"Where that Postgres, its token and its key are kept."`
	AdminToken          string        `group:"Storage" env:"AMEND_ADMIN_TOKEN" placeholder:"TOKEN" help:"A bearer token with every right."`
	EncryptionKey       string        `group:"Storage" env:"AMEND_ENCRYPTION_KEY" placeholder:"KEY" help:"32 bytes in base64, which encrypt stored values."`
	ExtraEncryptionKeys []string      `group:"Storage" env:"AMEND_EXTRA_ENCRYPTION_KEYS" placeholder:"KEY" help:"Further keys that only decrypt, during a rotation."`
	ValueRetention      time.Duration `group:"Storage" env:"AMEND_VALUE_RETENTION" help:"Erase stored values that have not been live for this long, such as 2160h. 0 keeps them."`
	SecretRetention     time.Duration `group:"Storage" env:"AMEND_SECRET_RETENTION" default:"168h" help:"How long a change to a secret can be reverted. Its old and new values are then erased."`

	AzureScopes   []string `group:"Azure" env:"AMEND_AZURE_SCOPES" placeholder:"ID" help:"Subscription or resource group ids: what is discovered, and all that may be touched."`
	AzureCloud    string   `group:"Azure" env:"AMEND_AZURE_CLOUD" default:"public" help:"One of: public, usgovernment, china."`
	ARMEndpoint   string   `group:"Azure" name:"arm-endpoint" env:"AMEND_ARM_ENDPOINT" placeholder:"URL" help:"Replaces the cloud's ARM address."`
	ARMAPIVersion string   `group:"Azure" name:"arm-api-version" env:"AMEND_ARM_API_VERSION" default:"2025-07-01" help:"The Microsoft.App api-version for reads and writes."`

	Kubeconfig      string   `group:"Kubernetes" env:"AMEND_KUBECONFIG" placeholder:"FILE" help:"Each context in the file is a cluster of that name."`
	InCluster       string   `group:"Kubernetes" env:"AMEND_IN_CLUSTER" placeholder:"NAME" help:"Use the pod's own service account, for a cluster of this name."`
	AKSClusters     []string `group:"Kubernetes" name:"aks-clusters" env:"AMEND_AKS_CLUSTERS" placeholder:"ID" help:"AKS resource ids, each optionally as NAME=ID."`
	KubeNamespaces  []string `group:"Kubernetes" env:"AMEND_KUBE_NAMESPACES" placeholder:"NAME" help:"Namespaces, each optionally as CLUSTER/NAME: what is discovered, and all that may be touched."`
	DeleteStuckPods bool     `group:"Kubernetes" env:"AMEND_DELETE_STUCK_PODS" help:"Let a rollback delete the pod that a StatefulSet is stuck on."`

	ECSClusters []string `group:"AWS" name:"ecs-clusters" env:"AMEND_ECS_CLUSTERS" placeholder:"ARN" help:"ECS clusters: what is discovered, and all that may be touched. Without it AWS is not used."`

	Workers         int32         `group:"Tuning" env:"AMEND_WORKERS" default:"32" help:"How many targets are visited at once."`
	Lease           time.Duration `group:"Tuning" env:"AMEND_LEASE" default:"10s" help:"How long a target waits for a replica that has died."`
	WriteTimeout    time.Duration `group:"Tuning" env:"AMEND_WRITE_TIMEOUT" default:"25m" help:"Time allowed to get a write accepted, and again for the platform to finish it."`
	Soak            time.Duration `group:"Tuning" env:"AMEND_SOAK" default:"15s" help:"How long a healthy rollout is watched by default."`
	MaxProbeSoak    time.Duration `group:"Tuning" env:"AMEND_MAX_PROBE_SOAK" default:"10m" help:"The most that a probe's timings can raise the default soak to."`
	RollbackGrace   time.Duration `group:"Tuning" env:"AMEND_ROLLBACK_GRACE" default:"1m" help:"Time that a rollback gets beyond its change's health timeout."`
	ReadLag         time.Duration `group:"Tuning" env:"AMEND_READ_LAG" default:"75s" help:"How long Azure's and ECS's reads may lag behind a write."`
	SiteRestartTime time.Duration `group:"Tuning" env:"AMEND_SITE_RESTART_TIME" default:"75s" help:"How long a site's old process may go on answering after a write."`
	ScheduleGrace   time.Duration `group:"Tuning" env:"AMEND_SCHEDULE_GRACE" default:"1h" help:"How long after its time a scheduled change may still start."`
	DriftInterval   time.Duration `group:"Tuning" env:"AMEND_DRIFT_INTERVAL" default:"5m" help:"How often the platforms are scanned."`
	LogLevel        slog.Level    `group:"Tuning" env:"AMEND_LOG_LEVEL" default:"info" help:"One of: debug, info, warn, error."`
}

// DropEmpty unsets Amend's variables that are empty, as compose files and
// pipelines leave them, so that their defaults apply.
func DropEmpty() {
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "AMEND_") && strings.TrimSpace(value) == "" {
			_ = os.Unsetenv(name)
		}
	}
}

var apiVersion = regexp.MustCompile(`^\d{4}-\d\d-\d\d(-preview)?$`)

// Check reports every setting that is wrong in itself, each by name.
func (s *Settings) Check() error {
	var faults []error
	need := func(ok bool, name, rule string) {
		if !ok {
			faults = append(faults, fmt.Errorf("%s: %s", name, rule))
		}
	}
	host, _, err := net.SplitHostPort(s.Listen)
	need(err == nil, "AMEND_LISTEN", "it must be HOST:PORT, such as 127.0.0.1:8080")
	need(err != nil || !s.Sandbox || local.IsLoopback(host), "AMEND_LISTEN", "the sandbox's token is public, so it listens on loopback only")
	if s.DatabaseURL != "" && !s.Sandbox {
		need(s.AdminToken != "" || s.Config != "", "AMEND_ADMIN_TOKEN", "it or AMEND_CONFIG is required with DATABASE_URL; make one with: openssl rand -hex 32")
		need(s.EncryptionKey != "", "AMEND_ENCRYPTION_KEY", "it is required with DATABASE_URL; make one with: openssl rand -base64 32")
	}
	need(slices.Contains([]string{"public", "usgovernment", "china"}, s.AzureCloud), "AMEND_AZURE_CLOUD", "it must be public, usgovernment or china")
	need(s.DatabaseAuth == "password" || s.DatabaseAuth == "entra" && (s.DatabaseURL != "" || s.Sandbox), "AMEND_DATABASE_AUTH", "it must be password, or entra together with DATABASE_URL")
	need(apiVersion.MatchString(s.ARMAPIVersion), "AMEND_ARM_API_VERSION", "it must look like 2025-07-01")
	need(s.Workers >= 1 && s.Workers <= 1024, "AMEND_WORKERS", "it must be from 1 to 1024")
	need(s.Lease >= time.Second, "AMEND_LEASE", "it must be at least 1s")
	need(s.WriteTimeout > 0, "AMEND_WRITE_TIMEOUT", "it must be more than 0s")
	need(s.RateLimit >= 0, "AMEND_RATE_LIMIT", "it cannot be negative")
	need(s.SecretRetention > 0, "AMEND_SECRET_RETENTION", "it must be more than 0s")
	need(s.ValueRetention >= 0, "AMEND_VALUE_RETENTION", "it cannot be negative")
	need(s.Soak >= 0, "AMEND_SOAK", "it cannot be negative")
	need(s.MaxProbeSoak >= 0, "AMEND_MAX_PROBE_SOAK", "it cannot be negative")
	need(s.RollbackGrace >= 0, "AMEND_ROLLBACK_GRACE", "it cannot be negative")
	need(s.ReadLag >= time.Second && s.ReadLag <= remote.MaxReadLag, "AMEND_READ_LAG", "it must be from 1s to 10m")
	need(s.SiteRestartTime >= 0, "AMEND_SITE_RESTART_TIME", "it cannot be negative")
	need(s.ScheduleGrace >= time.Second, "AMEND_SCHEDULE_GRACE", "it must be at least 1s")
	need(s.PublicURL == "" || publicURL.MatchString(s.PublicURL), "AMEND_PUBLIC_URL", "it must be an address such as https://amend.example")
	need(s.DriftInterval > 0, "AMEND_DRIFT_INTERVAL", "it must be more than 0s")
	return errors.Join(faults...)
}

var publicURL = regexp.MustCompile(`^https?://[^\s/|<>?#]+[^\s|<>?#]*$`)
