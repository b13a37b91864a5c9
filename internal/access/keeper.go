package access

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/repeat"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

const reloadInterval = 500 * time.Millisecond

// A Keeper holds the rules in force, and follows their file.
type Keeper struct {
	path               string
	adminHash          string
	platforms          []remote.Description
	store              *store.Store
	log                *slog.Logger
	valid, ineffective prometheus.Gauge
	rules              atomic.Pointer[Rules]
	// judged is the digest of the last version that was taken or refused.
	judged string
	// overage names the last caller whose token could not list their groups, and reported is what has been logged.
	overage  atomic.Pointer[string]
	reported []workload.Warning
	// refusal is why the file as it is now was refused, if it was.
	refusal atomic.Pointer[error]
}

// NewKeeper loads the access file, if there is one. An empty adminToken is none.
func NewKeeper(ctx context.Context, path, adminToken string, platforms []remote.Description, s *store.Store, log *slog.Logger, r prometheus.Registerer) (*Keeper, error) {
	k := &Keeper{path: path, platforms: platforms, adminHash: Hash(adminToken), store: s, log: log, valid: promauto.With(r).NewGauge(prometheus.GaugeOpts{
		Name: "amend_config_valid", Help: "0 while the access file is being refused and the old rules are in force."})}
	k.ineffective = promauto.With(r).NewGauge(prometheus.GaugeOpts{Name: "amend_config_warnings", Help: "Rules of the access file that have no effect."})
	k.rules.Store(&Rules{})
	if k.valid.Set(1); path == "" {
		return k, nil
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	rules, err := Parse(data, k.platforms, true)
	if err != nil {
		return nil, fmt.Errorf("%s:\n%w", path, err)
	}
	return k, k.adopt(ctx, rules, Hash(string(data)))
}

// Fixed returns a keeper of rules that never change, with no admin token.
func Fixed(rules *Rules) *Keeper {
	k := &Keeper{adminHash: Hash("")}
	k.rules.Store(rules)
	return k
}

// Use puts some rules in force on a keeper that has no file.
func (k *Keeper) Use(text []byte) error {
	rules, err := Parse(text, k.platforms, false)
	if err == nil {
		k.rules.Store(rules)
	}
	return err
}

// Rules returns the rules in force.
func (k *Keeper) Rules() *Rules { return k.rules.Load() }

// adopt logs a version before it takes effect, so that none acts unrecorded.
func (k *Keeper) adopt(ctx context.Context, rules *Rules, digest string) error {
	var subscribers []string
	for _, s := range rules.Subscribers {
		subscribers = append(subscribers, s.Name)
	}
	if err := k.store.RecordConfig(ctx, digest, subscribers); err != nil {
		return err
	}
	k.rules.Store(rules)
	k.overage.Store(nil)
	k.valid.Set(1)
	k.judged = digest
	k.refusal.Store(nil)
	k.log.Info("the access file is in force", "sha256", digest)
	return nil
}

// Run reloads the file whenever it changes, until ctx ends. It goes by content,
// which also sees a Kubernetes ConfigMap's swapped link.
func (k *Keeper) Run(ctx context.Context) {
	if k.path == "" {
		return
	}
	seen, reviewAt := k.judged, time.Now().Add(firstReview)
	repeat.Every(ctx, reloadInterval, func() {
		if time.Now().After(reviewAt) {
			reviewAt = time.Now().Add(reviewInterval)
			k.report(ctx)
		}
		data, readErr := os.ReadFile(k.path)
		digest := Hash(string(data))
		// A file that is being written can be valid and yet lack its policies, so it must hold still first.
		if settled := digest == seen; !settled || digest == k.judged {
			seen = digest
			return
		}
		rules, err := Parse(data, k.platforms, true)
		if err = cmp.Or(readErr, err); err == nil && strings.TrimSpace(string(data)) == "" {
			err = errors.New(`the file is empty; to remove every rule, write "{}"`)
		}
		if err == nil {
			_ = k.adopt(ctx, rules, digest) // with the database down, the next turn tries again
			reviewAt = time.Now()
			return
		}
		k.judged = digest
		k.valid.Set(0)
		k.refusal.Store(&err)
		k.log.Error("the access file is refused, and the old rules stay in force", "error", err)
		_ = k.store.Record(ctx, change.Event{Type: change.EventConfigRejected, Digest: digest}) // the log line above has it
	})
}
