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
	"strings"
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
	store *store.Store
	// publicURL starts the links in messages, which have none without it.
	publicURL string
	keeper    *access.Keeper
	log       *slog.Logger
	client    *http.Client
	lag       *prometheus.GaugeVec
	failures  *prometheus.CounterVec
}

// NewSender returns a sender that does nothing until Run.
func NewSender(s *store.Store, keeper *access.Keeper, publicURL string, log *slog.Logger, r prometheus.Registerer) *Sender {
	return &Sender{store: s, keeper: keeper, publicURL: strings.TrimRight(publicURL, "/"), log: log,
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

// serve delivers a page in order, saving the cursor after each, and stops at the first that fails. A chat is sent one message at a time.
func (s *Sender) serve(ctx context.Context, to access.Subscriber, cursor store.Cursor) {
	var wait time.Duration
	defer func() { _ = s.store.SaveCursor(context.WithoutCancel(ctx), cursor, wait) }() // at worst the turn runs out
	send := s.deliver
	if to.Kind != "" {
		send = s.tell
	}
	entries, _ := s.store.Entries(ctx, change.Reach{}, cursor.Position, 1000)
	for _, entry := range entries {
		sent, err := send(ctx, to, entry)
		if ctx.Err() != nil {
			return
		} else if err != nil {
			cursor.Failure = err.Error()
			s.failures.WithLabelValues(to.Name).Inc()
			s.log.Warn("a subscriber did not take an event", "subscriber", to.Name, "position", entry.Position, "error", err)
			if answer, _ := errors.AsType[refusal](err); to.Kind == "" || !answer.lasts() {
				wait = max(repeat.Backoff(int(cursor.Failures), time.Second, maxBackoff), min(answer.retryAfter, maxBackoff), chats[to.Kind].gap)
				cursor.Failures++
				return
			}
		} else if sent {
			cursor.Failure = ""
		}
		if cursor.Position = entry.Position; !sent {
			continue
		} else if cursor.Failures, wait = 0, chats[to.Kind].gap; wait > 0 || s.store.SaveCursor(ctx, cursor, turn) != nil {
			return
		}
	}
}

func wanted(to access.Subscriber, e change.Event) bool {
	return (len(to.Events) == 0 || to.Events.Match(e.Type)) && (len(to.Targets) == 0 || e.Target != nil && to.Targets.Match(e.Target.Ref))
}

// deliver sends an event as a signed webhook, if the subscriber wants it.
func (s *Sender) deliver(ctx context.Context, to access.Subscriber, entry change.Entry) (sent bool, _ error) {
	if !wanted(to, entry.Event) {
		return false, nil
	}
	entry.HideGuesses()
	body, err := json.Marshal(struct {
		Type      string       `json:"type"`
		Timestamp time.Time    `json:"timestamp"`
		Data      change.Entry `json:"data"`
	}{entry.Type, entry.Time, entry})
	if err != nil {
		return false, err
	}
	signer, err := standard.NewWebhook(to.Value)
	if err != nil {
		return false, err
	}
	id, now := fmt.Sprint("evt_", entry.Position), time.Now()
	signature, err := signer.Sign(id, now, body)
	if err != nil {
		return false, err
	}
	return true, s.post(ctx, to.URL, body, http.Header{"Webhook-Id": {id}, "Webhook-Timestamp": {fmt.Sprint(now.Unix())}, "Webhook-Signature": {signature}})
}

// A refusal is an answer that is not a 2xx.
type refusal struct {
	status     int
	retryAfter time.Duration
}

func (r refusal) Error() string { return fmt.Sprint("it answered ", r.status) }

// lasts reports whether the same message would be refused again.
func (r refusal) lasts() bool {
	return r.status >= 300 && r.status < 500 && r.status != http.StatusRequestTimeout && r.status != http.StatusTooManyRequests
}

// post fails on any answer but 2xx. Its errors leave out the address, which may hold a key.
func (s *Sender) post(ctx context.Context, address string, body []byte, header http.Header) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return errors.New("the address is not valid")
	}
	req.Header = header
	req.Header.Set("Content-Type", "application/json")
	resp, err := s.client.Do(req)
	if err != nil {
		failure, _ := errors.AsType[*url.Error](err) // Do returns no other kind
		return failure.Err
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 == 2 {
		return nil
	}
	seconds, _ := strconv.ParseInt(resp.Header.Get("Retry-After"), 10, 32)
	return refusal{status: resp.StatusCode, retryAfter: time.Duration(seconds) * time.Second}
}
