package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/pulse"
	"github.com/amend/amend/internal/repeat"
	"github.com/amend/amend/internal/store"
)

const (
	postTimeout = 10 * time.Second
	// turn is how long a replica holds a subscriber for one delivery.
	turn       = postTimeout + 5*time.Second
	maxBackoff = 10 * time.Minute
)

// A Sender delivers the log to subscribers, and calls pipelines back.
type Sender struct {
	store    *store.Store
	keeper   *access.Keeper
	log      *slog.Logger
	client   *http.Client
	lag      *prometheus.GaugeVec
	failures *prometheus.CounterVec
}

// NewSender returns a sender that does nothing until Run.
func NewSender(s *store.Store, keeper *access.Keeper, log *slog.Logger, r prometheus.Registerer) *Sender {
	return &Sender{store: s, keeper: keeper, log: log,
		client: &http.Client{Timeout: postTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
		lag: promauto.With(r).NewGaugeVec(prometheus.GaugeOpts{Name: "amend_subscriber_lag_events",
			Help: "Events that a subscriber is behind the log."}, []string{"subscriber"}),
		failures: promauto.With(r).NewCounterVec(prometheus.CounterOpts{Name: "amend_subscriber_failures_total",
			Help: "Deliveries that a subscriber did not take."}, []string{"subscriber"}),
	}
}

// Run works until ctx ends. Each subscriber is served on its own, so a dead one delays no other.
func (s *Sender) Run(ctx context.Context, reader *pulse.Reader) {
	var sending sync.WaitGroup
	defer sending.Wait()
	rules := s.keeper.Rules()
	for p := range reader.Pulses(ctx) {
		if now := s.keeper.Rules(); now != rules {
			rules = now
			s.lag.Reset() // some may have been removed
		}
		if p.CallbacksDue {
			s.callBack(ctx, &sending)
		}
		for _, subscriber := range rules.Subscribers {
			state := p.Subscribers[subscriber.Name]
			if s.lag.WithLabelValues(subscriber.Name).Set(float64(state.Lag)); !state.Due {
				continue
			} else if cursor, err := s.store.ClaimSubscriber(ctx, subscriber.Name, turn); err == nil {
				sending.Go(func() { s.serve(ctx, subscriber, cursor) })
			}
		}
	}
}

// serve delivers a page in order, saving the cursor after each, and stops at the first that fails.
func (s *Sender) serve(ctx context.Context, to access.Subscriber, cursor store.Cursor) {
	var wait time.Duration
	defer func() { _ = s.store.SaveCursor(context.WithoutCancel(ctx), cursor, wait) }() // at worst the turn runs out
	entries, _ := s.store.Entries(ctx, change.Reach{}, cursor.Position, 1000)
	for _, entry := range entries {
		if wanted(to, entry.Event) {
			asked, err := s.deliver(ctx, to, entry)
			if ctx.Err() != nil {
				return
			} else if err != nil {
				wait = max(repeat.Backoff(int(cursor.Failures), time.Second, maxBackoff), min(asked, maxBackoff))
				cursor.Failures++
				s.failures.WithLabelValues(to.Name).Inc()
				s.log.Warn("a subscriber did not take an event", "subscriber", to.Name, "position", entry.Position, "error", err)
				return
			}
			if cursor.Position, cursor.Failures = entry.Position, 0; s.store.SaveCursor(ctx, cursor, turn) != nil {
				return
			}
		}
		cursor.Position = entry.Position
	}
}

func wanted(to access.Subscriber, e change.Event) bool {
	return (len(to.Events) == 0 || to.Events.Match(e.Type)) && (len(to.Targets) == 0 || e.Target != nil && to.Targets.Match(e.Target.Ref))
}

func (s *Sender) deliver(ctx context.Context, to access.Subscriber, entry change.Entry) (retryAfter time.Duration, _ error) {
	entry.HideGuesses()
	body, err := json.Marshal(struct {
		Type      string       `json:"type"`
		Timestamp time.Time    `json:"timestamp"`
		Data      change.Entry `json:"data"`
	}{entry.Type, entry.Time, entry})
	if err != nil {
		return 0, err
	}
	signer, err := standard.NewWebhook(to.Value)
	if err != nil {
		return 0, err
	}
	id, now := fmt.Sprint("evt_", entry.Position), time.Now()
	signature, err := signer.Sign(id, now, body)
	if err != nil {
		return 0, err
	}
	return s.post(ctx, to.URL, body, http.Header{"Webhook-Id": {id}, "Webhook-Timestamp": {fmt.Sprint(now.Unix())}, "Webhook-Signature": {signature}})
}

// post fails on any answer but 2xx. Its errors leave out the address, which may hold a key.
func (s *Sender) post(ctx context.Context, address string, body []byte, header http.Header) (retryAfter time.Duration, _ error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return 0, errors.New("the address is not valid")
	}
	req.Header = header
	req.Header.Set("Content-Type", "application/json")
	resp, err := s.client.Do(req)
	if err != nil {
		failure, _ := errors.AsType[*url.Error](err) // Do returns no other kind
		return 0, failure.Err
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 == 2 {
		return 0, nil
	}
	seconds, _ := strconv.ParseInt(resp.Header.Get("Retry-After"), 10, 32)
	return time.Duration(seconds) * time.Second, fmt.Errorf("it answered %d", resp.StatusCode)
}
